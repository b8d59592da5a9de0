kind: maf
