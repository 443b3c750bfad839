"""People's own images: finding, reading and splitting them."""
