"""The search benchmark: recorded curves, a surrogate fitted to them, and searches run on it."""
