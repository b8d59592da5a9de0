# @package _global_
# Rank 3 in the SimBIG paper's Table IV.
defaults:
  - /shared/simbig
  - _self_

flow: {transforms: 8, hidden: 864, blocks: 2, dropout: 0.1}
trainer: {batch_size: 75, learning_rate: 5.0e-6}
