"""A search in stages: reading them from a study file, and which one a config belongs to."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from hpo.errors import InputError
from hpo.files.toml import checked, flatten
from hpo.study.space import Params, Space, Stage
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial


@dataclass(frozen=True)
class Place:
    stage: Stage
    index: int
    """Among its stage's trials."""
    earlier: list[Trial]
    """Those that its stage may build on, and must wait for."""


def place_of(spec: StudySpec, trials: Sequence[Trial], config_id: int) -> Place:
    """The known configs and those that a user queued take no place in a stage."""
    extra = {trial.config_id for trial in trials if trial.queued or spec.is_known(trial)}
    ids, bases = [each for each in range(config_id) if each not in extra], set[int]()
    for stage in spec.space.stages:
        if len(ids) < stage.trials or stage is spec.space.stages[-1]:
            break
        bases.update(() if stage.must_lead else ids[: stage.trials])
        ids = ids[stage.trials :]
    return Place(stage, len(ids), [trial for trial in trials if trial.config_id in bases])


def read_stages(tables: object, space: Space, fixed: Params) -> list[Stage]:
    """A `fixed` key leaves the grids, and a stage that is only for another value of it goes."""
    if not (isinstance(tables, list) and all(isinstance(each, Mapping) for each in tables)):
        raise InputError("stages is not a list of tables: start each one with [[stages]].")
    stages = [_stage(table, f"stages[{n}].", space, fixed) for n, table in enumerate(tables)]
    return [stage for stage in stages if stage and (stage.grid or stage.vary)]


def _stage(table: Mapping[str, Any], where: str, space: Space, fixed: Params) -> Stage | None:
    grid = table.get("grid", {})
    grid = flatten(grid) if isinstance(grid, Mapping) else grid
    stage = checked(Stage, {**table, "grid": grid}, where)
    if any(values == values[:1] != [fixed[k]] for k, values in stage.grid.items() if k in fixed):
        return None
    grid = {key: values for key, values in stage.grid.items() if key not in fixed}
    for key, values in grid.items():
        if key not in space.dimensions or not values:
            raise InputError(f"{where}grid.{key} needs a range in [space], and a value or more.")
        if outside := [each for each in values if space.dimensions[key].nearest(each) != each]:
            raise InputError(f"{where}grid.{key} has {outside[0]!r}: add it to that key's range.")
        grid[key] = list(map(space.dimensions[key].nearest, values))  # 3 may stand for 3.0
    for pattern in stage.vary:
        if not any(fnmatchcase(key, pattern) for key in (*space.dimensions, *fixed)):
            raise InputError(
                f"{where}vary has {pattern!r}, which has no range: give it one in [space]."
            )
    free = [key for key in space.dimensions if key not in grid]
    vary = [key for key in free if any(fnmatchcase(key, pattern) for pattern in stage.vary)]
    trials = table.get("trials", math.prod(map(len, grid.values())))
    return stage.model_copy(update={"grid": grid, "vary": vary, "trials": trials})
