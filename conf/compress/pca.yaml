kind: pca
