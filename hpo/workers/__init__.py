"""Doing: the processes that take trials from the database and train them."""
