"""Other tools, each behind the clock's `Method` and set up as its docs advise."""
