"""A surrogate of recorded Omniglot trainings, as one more suite."""
