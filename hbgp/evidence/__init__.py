"""The marginal likelihood of the hyperparameters: exactly, and from a table."""
