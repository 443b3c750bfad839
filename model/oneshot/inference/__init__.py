"""A saved model, and what can be done with it. Nothing here imports the training loop."""
