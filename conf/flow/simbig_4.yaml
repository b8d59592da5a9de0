# @package _global_
# Rank 4 in the SimBIG paper's Table IV.
defaults:
  - /shared/simbig
  - _self_

flow: {transforms: 11, hidden: 544, blocks: 2, dropout: 0.1}
trainer: {batch_size: 40, learning_rate: 5.0e-6}
