# @package _global_
# The lensing paper's detector: a MAF of 5 transforms, each with two hidden layers of 256.
defaults:
  - /trainer/paper
  - _self_

detector:
  kind: paper
flow:
  kind: maf
  transforms: 5
  hidden: 256
  blocks: 1
  activation: relu
  dropout: 0.0
  gaussian_start: false
  members: 1
# The paper states neither of these.
trainer:
  learning_rate: 1.0e-3
  batch_size: 256
