"""The seam between the search and what it tunes, and the learners behind it."""
