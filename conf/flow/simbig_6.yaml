# @package _global_
# Rank 6 in the SimBIG paper's Table IV.
defaults:
  - /shared/simbig
  - _self_

flow: {transforms: 6, hidden: 704, blocks: 3, dropout: 0.2}
trainer: {batch_size: 50, learning_rate: 5.0e-6}
