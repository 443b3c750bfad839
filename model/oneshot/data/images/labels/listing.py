"""Which image belongs to which class."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from oneshot.data.images.files import Files, Skipped

PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
NAMED = 10  # files of each kind of trouble


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    label: str
    """The class. Within a group it is `group/class`, since two groups may use one name."""
    group: str
    part: str
    """Where the user put it, if anywhere."""


@dataclass(frozen=True)
class Listing:
    files: Files
    entries: list[Entry]
    skipped: list[Skipped]
    warnings: list[str] = field(default_factory=list)


def entry(name: str, group: str, label: str, part: str) -> Entry:
    group, label = (unicodedata.normalize("NFC", text) for text in (group, label))
    return Entry(name, f"{group}/{label}" if group else label, group, part)


def part_named(name: str) -> str:
    """The part that a name such as `seg_train` or `Val2017` stands for, if any."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    parts = {PARTS[word] for word in words if word in PARTS}
    return parts.pop() if len(parts) == 1 else ""


def some(names: Sequence[str]) -> str:
    more = f", and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more


def skipped_lines(skipped: Sequence[Skipped]) -> list[str]:
    """A line for each reason."""
    paths = defaultdict(list)
    for each in skipped:
        paths[each.reason].append(each.path + (f" ({each.detail})" if each.detail else ""))
    return [f"Skipped, {reason} ({len(n):,}): {some(n)}" for reason, n in paths.items()]
