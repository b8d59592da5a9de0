kind: auto
