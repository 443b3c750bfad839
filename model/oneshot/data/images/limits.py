"""How much input is accepted. Past a limit it is refused before the work starts."""

MAX_PIXELS = 120_000_000
MAX_IMAGES = 2_000_000
MAX_UNPACKED_BYTES = 200 * 10**9
MAX_FILE_BYTES = 10**9  # one image or CSV file
