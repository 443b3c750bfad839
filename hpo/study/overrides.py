"""`--set`: reading its values, and laying them over those of a study file."""

import fnmatch
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from hpo.errors import InputError
from hpo.files.toml import flatten


def parse_overrides(
    settings: Iterable[str], flag: str = "--set ", example: str = "search.epochs=4"
) -> dict[str, Any]:
    """`KEY=VALUE` strings by dotted key. A value is read as TOML, or else as a bare word."""
    overrides: dict[str, Any] = {}
    for setting in settings:
        key, equals, text = (piece.strip() for piece in setting.partition("="))
        if not (key and equals and text):
            raise InputError(f"{flag}{setting} is not KEY=VALUE: write it as {flag}{example}.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            value = text
        overrides |= flatten({key.replace('"', ""): value})
    return overrides


def with_overrides(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, with `overrides` last. Both have dotted keys."""
    values = dict(values)
    for key, value in overrides.items():
        pattern, _, field = key.rpartition(".")
        if field in ("low", "high", "step"):  # the file's prior may lie outside the new range
            outdated = set(fnmatch.filter(values, f"{pattern}.prior")) - set(overrides)
            values = {name: each for name, each in values.items() if name not in outdated}
        values.pop(key, None)  # to the end, where it also outranks a pattern in [space]
        values[key] = value
    return values


def take(values: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Remove the keys that start with `prefix`, and give them back without it."""
    return {k.removeprefix(prefix): values.pop(k) for k in list(values) if k.startswith(prefix)}
