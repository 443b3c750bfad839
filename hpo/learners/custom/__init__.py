"""A user's own code as a learner: a Python objective, or a command in any language."""
