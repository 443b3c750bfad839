"""Rows that plain Optuna has added or ended, as trials of ours. Its rows are the truth."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from hpo.schedulers.choice import scheduler_for
from hpo.study.metric import Metric
from hpo.study.space import Space
from hpo.study.spec import InferredSpec, Search, StudySpec
from hpo.study.trial import Report, Trial, derive_seed

OUTSIDE = "it was taken or ended outside hpo"


def adopted(spec: StudySpec, row: FrozenTrial, config_id: int, rerun: int | None = None) -> Trial:
    """The trial that `row` shows. One that plain Optuna is still running is no longer ours."""
    trial = Trial(
        number=row.number,
        config_id=config_id,
        rerun=rerun,
        params=row.params,
        seed=derive_seed(spec.search.seed, "trial", config_id),
        constraints=row.constraints,
        seconds=(row.duration or timedelta()).total_seconds(),
        configs_at_end=config_id + 1,
    )
    scheduler = scheduler_for(spec)
    for step, value in sorted(row.intermediate_values.items()):
        trial = scheduler.recorded(trial, Report(step, value))
    first, *others = row.values or [None]
    trial = replace(trial, value=first, others=tuple(others))
    trial = replace(trial, configs_at_rung=(config_id + 1,) * len(trial.rungs))
    if row.state == TrialState.COMPLETE:
        return replace(trial, state="COMPLETE", stop="budget")
    if row.state == TrialState.PRUNED:
        return replace(trial, state="PRUNED", stop="pruned")
    return replace(trial, state="FAILED", stop="given up", detail=OUTSIDE)


def plain_study(
    directions: Sequence[StudyDirection], rows: Sequence[FrozenTrial]
) -> tuple[StudySpec, list[Trial]]:
    """A plain Optuna study's ended trials, with the spec that they show."""
    first, inferred = open_spec(directions, Search(rungs=None)), InferredSpec()
    rows = [row for row in rows if row.state.is_finished()]
    for row in rows:
        inferred = inferred.after(first, adopted(first, row, row.number), row.distributions)
    spec = first.with_inferred(inferred)
    return spec, [adopted(spec, row, row.number) for row in rows]


def open_spec(directions: Sequence[StudyDirection], search: Search) -> StudySpec:
    metric, *others = (Metric.model_validate({"direction": d.name.lower()}) for d in directions)
    space = Space(dimensions={}, open=True)
    spec = StudySpec(learner="objective", metric=metric, search=search, space=space)
    return spec.model_copy(update={"runs_user_code": True, "others": others})
