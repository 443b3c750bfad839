"""The config, its recipes and its file. Nothing here imports torch."""
