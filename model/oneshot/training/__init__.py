"""The training loop, its optimiser, schedule, stopping rule and checkpoints."""
