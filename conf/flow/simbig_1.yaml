# @package _global_
# Rank 1 in the SimBIG paper's Table IV.
defaults:
  - /shared/simbig
  - _self_

flow: {transforms: 10, hidden: 288, blocks: 2, dropout: 0.1}
trainer: {batch_size: 25, learning_rate: 7.0e-6}
