"""Bayesian hyperparameter search for Siamese one-shot image recognition."""
