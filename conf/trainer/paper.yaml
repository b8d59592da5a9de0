# Adam at a constant rate, until 20 epochs bring no better validation score.
schedule: constant
weight_decay: 0.0
patience: 20
