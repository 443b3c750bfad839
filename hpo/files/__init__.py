"""Reading and writing files. `oneshot` shares this package and `errors`, and no more."""
