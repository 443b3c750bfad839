"""Tables of values: read from TOML, addressed by dotted key, and checked."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from hpo.errors import InputError

MAX_FILE_BYTES = 1_000_000


class Section(BaseModel):
    """A frozen table that takes no unknown key and converts no value."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


S = TypeVar("S", bound=Section)


def read_table(path: Path, newest_format: int) -> dict[str, Any]:
    """The contents of a TOML file, less its `format` key. A file with none is of format 1."""
    try:
        with path.open(encoding="utf-8-sig") as file:  # a pipe or a device has no size to ask for
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text.encode()) > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of 1 MB for a TOML file: check the path.")
        flatten(table := tomllib.loads(text))  # which may meet the limit on recursion too
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}): check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    if not table:
        raise InputError(f"{path} has no settings in it: check that it was saved.")
    check_format(path, table.pop("format", 1), newest_format)
    return table


def check_format(path: Path, version: object, newest_format: int) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f"{path} has format {version!r}: write it as format = {newest_format}.")
    if version > newest_format:
        raise InputError(
            f"{path} has format {version!r} and this version reads up to {newest_format}: "
            "upgrade hpo."
        )


def as_list(value: Any) -> list[Any]:
    """For a key that takes one value or several."""
    return value if isinstance(value, list) else [value]


def flatten(table: Mapping[str, Any]) -> dict[str, Any]:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`."""
    flat = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}.{inner}": item for inner, item in flatten(value).items()})
        else:
            flat[key] = value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """`{"a.b": 1}` as `{"a": {"b": 1}}`. Where a key is both a value and a table, the last wins."""
    table: dict[str, Any] = {}
    for key, value in flat.items():
        *parents, last = key.split(".")
        inner = table
        for parent in parents:
            if not isinstance(inner.get(parent), dict):
                inner[parent] = {}
            inner = inner[parent]
        inner[last] = value
    return table


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    known = list(known)
    misplaced = [name for name in known if name.endswith(f".{key}")]
    close = misplaced or difflib.get_close_matches(key, known, n=1)
    fix = f"did you mean {close[0]}?" if close else "remove it."
    return InputError(f"There is no key {key!r}: {fix}")


def checked(kind: type[S], table: Mapping[str, Any], prefix: str = "") -> S:
    """`table` as a `kind`, or an error that names the first bad key with `prefix` before it."""
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    place = (part for part in problem["loc"] if part != 0)  # a list of one may be written bare
    key, value = prefix + ".".join(map(str, place)), problem["input"]
    match problem["type"]:
        case "extra_forbidden":
            raise unknown_key(next(iter(flatten({key: value})), key), fields_of(kind, prefix))
        case "missing":
            raise InputError(f"{key} is missing: add it.")
        case "model_type":
            raise InputError(f"{key} is a table, not a value: set one of the keys inside it.")
    raise InputError(f"{key} is {value!r}: {problem['msg'].replace('Input', 'it', 1)}.")


def fields_of(kind: type[Section], prefix: str = "") -> dict[str, FieldInfo]:
    """Every field of `kind` and of the tables inside it, by dotted key."""
    fields: dict[str, FieldInfo] = {}
    for name, field in kind.model_fields.items():
        inner = field.annotation
        if isinstance(inner, type) and issubclass(inner, Section):
            fields |= fields_of(inner, f"{prefix}{name}.")
        else:
            fields[prefix + name] = field
    return fields
