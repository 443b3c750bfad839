"""What must be true of a study at its end, read through Optuna and not through our own rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import optuna
from optuna.study import StudyDirection
from optuna.study._multi_objective import _get_pareto_front_trials_by_trials
from optuna.trial import FrozenTrial

from benchmarks.service.fake_learner import true_value
from benchmarks.service.fake_objective import true_constraint, true_cost
from hpo.storage.study_storage import StudyStorage
from hpo.study.front import front

REPORTED = re.compile(
    r"^trial (\d+) (?:complete|pruned) after (\d+) steps?, log likelihood ([^\s,]+)", re.MULTILINE
)


def counts(trial: FrozenTrial) -> bool:
    """Towards the study's target."""
    return trial.state.is_finished() and trial.user_attrs["stop"] != "lost"


def stored_trials(study: StudyStorage, suffix: str = "") -> list[FrozenTrial]:
    study.database.prepare_optuna()
    return study.database.read(
        lambda connection: optuna.load_study(
            study_name=study.name + suffix, storage=study.database.optuna_storage(connection)
        ).get_trials(deepcopy=False)
    )


def _directions(study: StudyStorage) -> list[StudyDirection]:
    return [StudyDirection[each.direction.upper()] for each in study.spec.metrics]


def violations(
    study: StudyStorage, target: int, seen: Iterable[FrozenTrial] = (), log: str = ""
) -> Iterator[str]:
    """`seen` are trials that were once read as finished, and `log` is what launchers printed."""
    trials, reruns = stored_trials(study), stored_trials(study, ".finalists")
    finished = {trial.number: trial for trial in trials if counts(trial)}
    if len(finished) != target:
        yield f"{len(finished)} trials finished, not {target}"
    for trial in (*trials, *reruns):
        if not trial.state.is_finished():
            yield f"trial {trial.number} is still {trial.state.name}"
    for params, times in Counter(str(sorted(t.params.items())) for t in finished.values()).items():
        if times > 1:
            yield f"counted {times} times: {params}"
    runs = [(t.user_attrs["config"], t.user_attrs["seed"]) for t in reruns if counts(t)]
    if len(runs) != len(set(runs)):
        yield "a finalist's run was counted twice"
    for trial in finished.values():
        stop, seed, steps = (trial.user_attrs[key] for key in ("stop", "seed", "steps"))
        values = [] if stop == "given up" else [true_value(trial.params, seed, steps)]
        if values and study.spec.others:
            values.append(true_cost(trial.params, steps))
            if trial.constraints != {"limit": true_constraint(trial.params)}:
                yield f"trial {trial.number} has a constraint that its config does not give"
        if trial.values != (values or None):
            yield f"trial {trial.number} has a value that its config does not give"
        curve = trial.intermediate_values
        if any(value != true_value(trial.params, seed, step) for step, value in curve.items()):
            yield f"trial {trial.number} has a curve that its config does not give"
    best = _get_pareto_front_trials_by_trials(trials, _directions(study), consider_constraint=True)
    if {t.number for t in best} != {t.number for t in front(study.spec, study.state().trials)}:
        yield "the front is not Optuna's"
    for trial in seen:
        if finished.get(trial.number) != trial:
            yield f"trial {trial.number} changed after it had finished"
    for number, steps, value in REPORTED.findall(log):
        now = finished.get(int(number))
        if now is None or (now.last_step, f"{now.values[0]:.6g}") != (int(steps), value):
            yield f"trial {number} is not as a launcher reported it"
