# @package _global_
# Out-of-distribution detection on the built-in convergence maps.
defaults:
  - override /dataset: lensing
  - override /task: ood
