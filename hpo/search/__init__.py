"""Deciding: what to try, when to stop it, and who won. Nothing here has a database or a network."""
