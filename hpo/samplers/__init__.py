"""Which config to try next. Nothing here has a database or trains anything."""
