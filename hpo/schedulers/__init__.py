"""Whether a trial goes on, which job is next, and who won. Nothing here has a database."""
