# @package _global_
# Rank 7 in the SimBIG paper's Table IV.
defaults:
  - /shared/simbig
  - _self_

flow: {transforms: 7, hidden: 672, blocks: 3, dropout: 0.1}
trainer: {batch_size: 35, learning_rate: 7.0e-6}
