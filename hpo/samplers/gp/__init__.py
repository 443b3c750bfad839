"""The fitted model: a Gaussian process over a config and how far it has trained."""
