# @package _global_
# What the ten flows of the SimBIG paper's Table IV share (its Sec. II D and Appendix B).
defaults:
  - /compress/paper
  - /trainer/paper
  - _self_

flow:
  kind: maf
  activation: relu
  batch_norm: true
  gaussian_start: false
  members: 1
