"""Taking trials, running them and storing what they report."""
