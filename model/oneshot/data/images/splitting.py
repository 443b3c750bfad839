"""Which classes train, which validate and which test. No class is ever in two parts."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from oneshot.config.schema import Data
from oneshot.data.images.labels.listing import Entry
from oneshot.errors import InputError

NAMES = ("train", "validation", "test")
LEAST = {"train": 4, "validation": 3, "test": 3}  # classes with two images or more
HELD_OUT_SHARE = 0.2
MOST_HELD_OUT = 400  # more would slow each validation and add little
LEAST_GROUPS = 5  # to hold out whole groups, as the paper holds out alphabets


@dataclass(frozen=True)
class Split:
    parts: dict[str, list[Entry]]
    how: str

    def labels(self) -> dict[str, list[str]]:
        return {name: sorted({each.label for each in part}) for name, part in self.parts.items()}


def shuffled(names: Iterable[str], seed: int = 0) -> list[str]:
    """A random order in which adding a name leaves the others' order alone."""
    return sorted(names, key=lambda name: hashlib.sha256(ascii((seed, name)).encode()).digest())


def split_classes(entries: Sequence[Entry], options: Data) -> Split:
    usable = [label for label, n in Counter(each.label for each in entries).items() if n > 1]
    if len(usable) < 2:
        raise InputError(
            f"There are {len(usable)} classes with two images or more, so no model can be scored: "
            "add images, or use `hpo classify pretrained --support FOLDER`, which needs only one."
        )
    named = dict.fromkeys(options.validation_classes, "validation")
    named |= dict.fromkeys(options.test_classes, "test")
    drawn = _few(entries, usable, options.split_seed) or _drawn(entries, options.split_seed)
    labels = drawn.labels()
    if (labels["validation"], labels["test"]) == (options.validation_classes, options.test_classes):
        return drawn
    if sum(named.get(label) == "validation" for label in usable) > 1:
        return _parted(entries, named, "as the config has it, where any new class trains")
    lost = "; the config's validation classes are not here, so its search may have met the tests"
    return Split(drawn.parts, drawn.how + lost if named else drawn.how)


def _parted(entries: Sequence[Entry], part_of: Mapping[str, str], how: str) -> Split:
    parts = {n: [e for e in entries if part_of.get(e.label, "train") == n] for n in NAMES}
    return Split(parts, how)


def _few(entries: Sequence[Entry], usable: list[str], seed: int) -> Split | None:
    """The split of too few classes for three parts, or None. The test part is dropped first."""
    if len(usable) >= sum(LEAST.values()):
        return None
    if len(usable) < 4:
        every = dict.fromkeys((each.label for each in entries), "validation")
        return _parted(entries, every, "all classes validate, as there are too few to train on")
    held_out = dict.fromkeys(shuffled(usable, seed)[: len(usable) // 2], "validation")
    return _parted(entries, held_out, f"half of the classes validate, drawn with seed {seed}")


def _drawn(entries: Sequence[Entry], seed: int) -> Split:
    notes = []
    for part in NAMES[1:]:
        labels = {each.label for each in entries if each.part == part}
        if len(labels) == 1 and all(each.part == part for each in entries if each.label in labels):
            notes.append(f"your {part} part is left out, as {labels.pop()} is its only class")
            entries = [each for each in entries if each.part != part]
    given: dict[str, set[str]] = defaultdict(set)
    for each in entries:
        given[each.label].add(each.part or "train")
    held_out = [parts for parts in given.values() if parts != {"train"}]
    shared = sum(len(parts) > 1 for parts in held_out)
    if 2 * shared > len(held_out):
        notes.append(f"your parts share {shared} classes, so they were merged")
        part_of = dict.fromkeys(given, "train")
    else:
        part_of = {label: min(parts, key=NAMES.index) for label, parts in given.items()}
        entries = [each for each in entries if (each.part or "train") == part_of[each.label]]
        notes += ["as you gave it"] if held_out else []
        notes += [f"{shared} classes in two parts stay in the first only"] if shared else []
    if missing := [name for name in ("test", "validation") if name not in part_of.values()]:
        training = [each for each in entries if part_of[each.label] == "train"]
        drawn, unit = _hold_out(training, missing, seed)
        part_of |= drawn
        notes.append(f"{' and '.join(missing[::-1])} drawn by {unit} with seed {seed}")
    return _parted(entries, part_of, "; ".join(notes))


def _hold_out(entries: Sequence[Entry], parts: list[str], seed: int) -> tuple[dict[str, str], str]:
    """The classes that move to `parts`. One with a single image can only train."""
    sizes, groups = Counter(each.label for each in entries), defaultdict(set)
    for each in entries:
        if sizes[each.label] > 1:
            groups[each.group].add(each.label)
    labels = {label: {label} for group in groups.values() for label in group}
    wanted = min(max(round(HELD_OUT_SHARE * len(labels)), LEAST["test"]), MOST_HELD_OUT)

    def take(units: dict[str, set[str]]) -> dict[str, str]:
        order, taken = iter(shuffled(units, seed)), dict[str, str]()
        for part in parts:
            goal = len(taken) + wanted
            while len(taken) < goal and (unit := next(order, None)) is not None:
                taken |= dict.fromkeys(units[unit], part)
        return taken

    if len(groups) >= LEAST_GROUPS:
        taken = take(groups)
        if len(labels) - len(taken) >= max(LEAST["train"], 0.4 * len(labels)):
            return taken, "group"
    return take(labels), "class"
