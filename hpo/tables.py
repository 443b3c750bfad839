"""Tables of values: read from TOML, addressed by dotted key, checked, and laid out for storing."""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from hpo.errors import InputError

MAX_FILE_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_INTEGER_BITS = 128  # TOML promises 64, and numpy suggests seeds of 128

# tomllib's memory grows with the square of a dotted key's length, so that is checked beforehand.
_KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{{4 * MAX_DEPTH}}}")


class Section(BaseModel):
    """A frozen table that takes no unknown key and converts no value."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


S = TypeVar("S", bound=Section)
T = TypeVar("T")


class Layout(Generic[T]):
    """The keys under which a class's attributes are stored, so that the class can change alone.

    `same` lists the keys that are also the attribute's name; the others are `key="attribute"`.
    """

    def __init__(self, kind: Callable[..., T], same: str, /, **renamed: str) -> None:
        self.kind, self.attributes = kind, {key: key for key in same.split()} | renamed

    def write(self, value: T) -> dict[str, Any]:
        return {key: getattr(value, name) for key, name in self.attributes.items()}

    def fields(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        return {name: stored[key] for key, name in self.attributes.items() if key in stored}

    def read(self, stored: Mapping[str, Any], **others: Any) -> T:
        """`others` are attributes that the caller has read itself."""
        return self.kind(**self.fields(stored) | others)


def read_table(path: Path, newest_format: int) -> dict[str, Any]:
    """The contents of a TOML file, less its `format` key. A file with none is of format 1."""
    try:
        with path.open(encoding="utf-8-sig") as file:  # a pipe or a device has no size to ask for
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text.encode()) > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of 1 MB for a TOML file: check the path.")
        table = parse_toml(text, str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}): check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    if not table:
        raise InputError(f"{path} has no settings in it: check that it was saved.")
    check_format(path, table.pop("format", 1), newest_format)
    return table


def parse_toml(text: str, source: str) -> dict[str, Any]:
    """As `tomllib.loads`, but it refuses what is too deep or too large to check or to print."""
    deep = InputError(f"{source} nests tables or lists over {MAX_DEPTH} deep: flatten them.")
    large = InputError(f"{source} has an integer of over {MAX_INTEGER_BITS} bits: shorten it.")
    if _LONG_KEY.search(text):
        raise deep
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise deep from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:  # Python's limit on an integer's digits
        raise large from None
    level: list[Any] = [table]
    for _ in range(MAX_DEPTH + 1):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        values = [value for each in inner for value in each]
        if any(isinstance(v, int) and v.bit_length() > MAX_INTEGER_BITS for v in values):
            raise large
        level = [each for each in values if isinstance(each, dict | list)]
    if level:
        raise deep
    return table


def check_format(path: Path, version: object, newest_format: int) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f"{path} has format {version!r}: write it as format = {newest_format}.")
    if version > newest_format:
        raise InputError(
            f"{path} has format {version!r} and this version reads up to {newest_format}: "
            "upgrade hpo."
        )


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
        if len(parents) > MAX_DEPTH:
            raise InputError(f"The key {key[:40]}... has over {MAX_DEPTH} parts: shorten it.")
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
    key, value = prefix + ".".join(map(str, problem["loc"])), problem["input"]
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
