"""Learning from the store: the training log, training a model, and measuring its lift."""
