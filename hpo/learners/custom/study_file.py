"""A study of a user's own code: from `FILE.py:FUNCTION`, a function, or a study file."""

import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from hpo.errors import InputError
from hpo.files.toml import Section, as_list, checked, flatten, nest, read_table
from hpo.learners.custom.base import CustomLearner
from hpo.learners.custom.command import CommandLearner
from hpo.learners.custom.objective.learner import FileLearner, FunctionLearner
from hpo.learners.custom.objective.source import Objective, named_source
from hpo.learners.custom.space_file import read_baseline, read_space
from hpo.study.metric import Metric, unnamed
from hpo.study.overrides import take, with_overrides
from hpo.study.space import Range
from hpo.study.spec import MAX_OBJECTIVES, MAX_TRIALS, Search, StudySpec
from hpo.study.trial import MAX_STEP

FORMAT = 1
TRIALS = 100
SEARCH = {"rungs": None, "keep": 0.5, "finalists": 0}
PLURALS = {"directions": "direction", "metrics": "metric"}


class _Header(Section):
    """A file's keys before its tables."""

    objective: str | None = None
    command: list[str] | None = Field(default=None, min_length=1)
    direction: list[Literal["minimize", "maximize"]] = Field(default=[])
    steps: int | None = Field(default=None, ge=1, le=MAX_STEP)
    metric: list[Annotated[str, Field(min_length=1, max_length=80)]] = Field(default=[])

    _listed = field_validator("direction", "metric", mode="before")(as_list)

    @property
    def metrics(self) -> list[Metric]:
        count = len(self.direction or self.metric) or 1
        names, directions = self.metric or unnamed(count), self.direction or ["minimize"] * count
        if count > MAX_OBJECTIVES:
            raise InputError(f"There are {count} objectives: give {MAX_OBJECTIVES} at most.")
        if len(set(names)) != count or len(names) != count:
            raise InputError(
                f"metric is {names}: give {count}, a different one for each direction."
            )
        for name in (each for each in names if not each.isprintable()):
            raise InputError(f"metric is {name!r}: give a name on one line.")
        return [Metric(name=n, direction=d) for n, d in zip(names, directions, strict=True)]


@dataclass(frozen=True)
class Code:
    """What a user named, before it has met a study."""

    kind: Literal["objective", "command"]
    study_name: str
    table: dict[str, Any]
    learner: Callable[[StudySpec], CustomLearner]


def read_code(
    study: str | os.PathLike[str] | Objective, arguments: Sequence[str] = ()
) -> Code | None:
    """The code that `study` names, or None for the Siamese network. `arguments` are the code's."""
    if not isinstance(study, str | os.PathLike):
        if not callable(study) or arguments:
            raise InputError(f"The objective is {study!r}: give a function, and no arguments.")
        label = str(getattr(study, "__name__", type(study).__name__)).strip("<>")[:100]
        name = f"{label}-{secrets.token_hex(4)}"  # nothing can tell that it is what it was before
        return Code("objective", name, {}, lambda s: FunctionLearner(s, study, label))
    path, text = Path(study).expanduser(), os.fspath(study)
    if path.suffix == ".py" or (":" in path.name and not path.exists()):
        source = named_source(text, Path(), arguments)
        return Code("objective", source.study_name, {}, lambda s: FileLearner(s, source))
    table = read_table(path, FORMAT) if path.suffix and path.is_file() else {}
    named: dict[str, Any] = {k: table.pop(k) for k in ("objective", "command") if k in table}
    if isinstance(named.get("command"), str):
        raise InputError('command is run with no shell: write it as a list, like ["sh", "fit.sh"].')
    header = checked(_Header, named)
    if header.objective is not None and header.command:
        raise InputError(f"{path} has both an objective and a command: keep one.")
    if header.objective is not None:
        source = named_source(header.objective, path.parent, arguments)
        return Code("objective", path.stem, table, lambda s: FileLearner(s, source, path.resolve()))
    if header.command:
        command = [*header.command, *arguments]
        return Code("command", path.stem, table, lambda s: CommandLearner(s, command, path))
    return None


def load_study(
    code: Code, overrides: Mapping[str, Any], stored: StudySpec | None, unlimited: bool
) -> StudySpec:
    """The spec. If `unlimited`, or with a budget, no number of trials means any number."""
    given = with_overrides(flatten(code.table), overrides)
    values = {PLURALS.get(key, key): value for key, value in given.items()}
    written = nest(take(values, "search."))
    unlimited = unlimited or "budget" in written
    trials = stored.search.trials if stored else MAX_TRIALS if unlimited else TRIALS
    search = checked(Search, SEARCH | {"trials": trials} | written, "search.")
    ranges, chosen = take(values, "space."), take(values, "baseline.")
    header = checked(_Header, nest(values))
    if header.objective or header.command:
        raise InputError("--set cannot change the code: name it in place of the study.")
    names = code.table["space"] if isinstance(code.table.get("space"), dict) else {}
    space = read_space(ranges, names, is_open=code.kind == "objective")
    for key, span in space.dimensions.items() if stored is None else ():
        unit = isinstance(span, Range) and span.whole and -1 <= span.low < span.high <= 1
        if isinstance(span, Range) and unit and f"{key}.step" not in ranges:
            raise InputError(
                f"space.{key} would take only whole numbers: write {span.low:.1f} and "
                f"{span.high:.1f} for all that lie between, or else add step = 1."
            )
    return StudySpec(
        learner=code.kind,
        settings=flatten({"space": ranges, "baseline": chosen}),
        metric=header.metrics[0],
        others=header.metrics[1:],
        search=search,
        steps=header.steps,
        space=space,
        baseline=read_baseline(chosen, space) if chosen else None,
        runs_user_code=True,
    )
