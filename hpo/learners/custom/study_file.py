"""A study of a user's own code: from `FILE.py:FUNCTION`, a function, or a study file."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from hpo.errors import InputError
from hpo.files.toml import Section, checked, flatten, nest, read_table
from hpo.learners.custom.base import CustomLearner
from hpo.learners.custom.command import CommandLearner
from hpo.learners.custom.objective import SEVERAL, ObjectiveLearner
from hpo.learners.custom.source import Objective, function_source, named_source
from hpo.learners.custom.space_file import read_baseline, read_space
from hpo.study.metric import Metric
from hpo.study.overrides import take, with_overrides
from hpo.study.spec import MAX_TRIALS, Search, StudySpec
from hpo.study.trial import MAX_STEP

FORMAT = 1
TRIALS = 100
SEARCH = {"rungs": None, "keep": 0.5, "finalists": 0}


class _Header(Section):
    """A file's keys before its tables."""

    objective: str | None = None
    command: list[str] | None = Field(default=None, min_length=1)
    direction: Literal["minimize", "maximize"] = "minimize"
    steps: int | None = Field(default=None, ge=1, le=MAX_STEP)
    metric: str = Field(default="value", min_length=1, max_length=80)


@dataclass(frozen=True)
class Code:
    """What a user named, before it has met a study."""

    kind: Literal["objective", "command"]
    study_name: str
    table: dict[str, Any]
    learner: Callable[[StudySpec], CustomLearner]


def read_code(study: str | os.PathLike[str] | Objective) -> Code | None:
    """The code that `study` names, or None for a study of the Siamese network."""
    if not isinstance(study, str | os.PathLike):
        source = function_source(study)
        return Code("objective", source.study_name, {}, lambda s: ObjectiveLearner(s, source))
    path, text = Path(study), os.fspath(study)
    if path.suffix == ".py" or (":" in path.name and not path.exists()):
        source = named_source(text, Path())
        return Code("objective", source.study_name, {}, lambda s: ObjectiveLearner(s, source))
    table = read_table(path, FORMAT) if path.suffix and path.is_file() else {}
    named: dict[str, Any] = {k: table.pop(k) for k in ("objective", "command") if k in table}
    if isinstance(named.get("command"), str):
        raise InputError('command is run with no shell: write it as a list, like ["sh", "fit.sh"].')
    header = checked(_Header, named)
    if header.objective is not None and header.command:
        raise InputError(f"{path} has both an objective and a command: keep one.")
    if header.objective is not None:
        source = named_source(header.objective, path.parent)
        return Code("objective", path.stem, table, lambda s: ObjectiveLearner(s, source))
    if command := header.command:
        return Code("command", path.stem, table, lambda s: CommandLearner(s, command, path.parent))
    return None


def load_study(
    code: Code, overrides: Mapping[str, Any], stored: StudySpec | None, unlimited: bool
) -> StudySpec:
    """The spec. If `unlimited`, or with a budget, no number of trials means any number."""
    values = with_overrides(flatten(code.table), overrides)
    if isinstance(values.get("direction"), list | tuple):
        raise InputError(f"direction lists several, and {SEVERAL}")
    written = nest(take(values, "search."))
    unlimited = unlimited or "budget" in written
    trials = stored.search.trials if stored else MAX_TRIALS if unlimited else TRIALS
    search = checked(Search, SEARCH | {"trials": trials} | written, "search.")
    ranges, chosen = take(values, "space."), take(values, "baseline.")
    header = checked(_Header, nest(values))
    if not header.metric.isprintable():
        raise InputError(f"metric is {header.metric!r}: give a name on one line.")
    if header.objective or header.command:
        raise InputError("--set cannot change the code: name it in place of the study.")
    names = code.table["space"] if isinstance(code.table.get("space"), dict) else {}
    space = read_space(ranges, names, is_open=code.kind == "objective")
    return StudySpec(
        learner=code.kind,
        settings=flatten({"space": ranges, "baseline": chosen}),
        metric=Metric(name=header.metric, direction=header.direction),
        search=search,
        steps=header.steps,
        space=space,
        baseline=read_baseline(chosen, space) if chosen else None,
        runs_user_code=True,
    )
