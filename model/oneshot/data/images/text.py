"""Bytes to text, for files and names that do not say how they are encoded."""

WINDOWS = "windows-1252"


def decoded(contents: bytes, legacy: str = WINDOWS) -> tuple[str, str]:
    """The text and its encoding: that of a byte-order mark, or UTF-8, or else `legacy`."""
    from bs4.dammit import UnicodeDammit

    found = UnicodeDammit(contents, user_encodings=["utf-8", legacy])
    return found.unicode_markup or "", found.original_encoding or "utf-8"
