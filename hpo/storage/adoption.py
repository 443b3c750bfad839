"""Rows that plain Optuna has added or ended, as trials of ours. Its rows are the truth."""

from dataclasses import replace
from datetime import timedelta

from optuna.trial import FrozenTrial, TrialState

from hpo.schedulers.choice import scheduler_for
from hpo.study.spec import StudySpec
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
