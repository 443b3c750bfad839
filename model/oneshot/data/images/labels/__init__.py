"""Which image belongs to which class."""
