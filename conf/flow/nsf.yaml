kind: nsf
