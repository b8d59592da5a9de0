# @package _global_
# Rank 10 in the SimBIG paper's Table IV.
defaults:
  - /shared/simbig
  - _self_

flow: {transforms: 6, hidden: 416, blocks: 2, dropout: 0.1}
trainer: {batch_size: 75, learning_rate: 1.2e-5}
