# @package _global_
# Rank 5 in the SimBIG paper's Table IV.
defaults:
  - /shared/simbig
  - _self_

flow: {transforms: 8, hidden: 416, blocks: 3, dropout: 0.1}
trainer: {batch_size: 30, learning_rate: 7.0e-6}
