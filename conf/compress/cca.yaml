kind: cca
