# @package _global_
# Rank 9 in the SimBIG paper's Table IV.
defaults:
  - /shared/simbig
  - _self_

flow: {transforms: 6, hidden: 416, blocks: 2, dropout: 0.1}
trainer: {batch_size: 60, learning_rate: 6.0e-6}
