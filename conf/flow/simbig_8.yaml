# @package _global_
# Rank 8 in the SimBIG paper's Table IV.
defaults:
  - /shared/simbig
  - _self_

flow: {transforms: 9, hidden: 608, blocks: 3, dropout: 0.1}
trainer: {batch_size: 50, learning_rate: 7.0e-6}
