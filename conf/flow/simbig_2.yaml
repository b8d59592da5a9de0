# @package _global_
# Rank 2 in the SimBIG paper's Table IV.
defaults:
  - /shared/simbig
  - _self_

flow: {transforms: 6, hidden: 864, blocks: 2, dropout: 0.1}
trainer: {batch_size: 40, learning_rate: 6.0e-6}
