"""The database, which is all that coordinates a study's workers."""
