"""Lengths of time and rates, as the command line, a study file and Python all give them."""

import math
import re
from datetime import timedelta
from numbers import Real

from hpo.errors import InputError

Duration = float | str | timedelta

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
LONGEST_SECONDS = 100 * 365 * UNITS["d"]
_NUMBER = r"\d+(?:\.\d+)?"


def read_seconds(given: object, name: str, allow_zero: bool = False) -> float | None:
    """The seconds, or None for no limit. A number with no unit is seconds only by itself."""
    if given is None or (isinstance(given, Real) and given == math.inf):
        return None
    seconds, text = math.nan, str(given).strip()
    if isinstance(given, timedelta):
        seconds = given.total_seconds()
    elif (isinstance(given, Real) and not isinstance(given, bool)) or re.fullmatch(_NUMBER, text):
        seconds = float(text)
    elif re.fullmatch(rf"({_NUMBER} *[smhd] *)+", text):
        seconds = sum(float(n) * UNITS[u] for n, u in re.findall(rf"({_NUMBER}) *(\w)", text))
    if not seconds >= 0:
        raise InputError(f"{name} {given} is not a length of time: write it as 90s, 30m or 1h30m.")
    if seconds > LONGEST_SECONDS:
        raise InputError(f"{name} {given} is over a hundred years: leave it out for no limit.")
    if not (seconds or allow_zero):
        raise InputError(f"{name} {given} leaves no time: give a longer one, or leave it out.")
    return seconds


def read_rate(given: float | str | None) -> float | None:
    if given is None:
        return None
    text = str(given).strip()
    try:
        rate = float(text.removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        rate = 0
    if not 0 < rate < 1:
        raise InputError(f"--false-accepts {given} is not a rate: write it as 0.01, or as 1%.")
    return rate
