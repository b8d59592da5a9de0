kind: combined
