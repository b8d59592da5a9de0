kind: learned
