"""The tests and baselines. Neither a training nor the search may import this."""
