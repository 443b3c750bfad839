"""A Python objective as a learner.

The worker's side is `learner`, `run` and `host`. The objective's side is `runner`, `trial` and
`storage`, in the caller's thread (`caller`), a fork of it (`forks`) or a new interpreter.
"""
