"""Benchmarks and checks that are too long for the tests. Run each with `python -m`."""
