"""What must be true of a study at its end, read through Optuna and not through our own rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import optuna
from optuna.trial import FrozenTrial, TrialState

from benchmarks.service.trivial import true_error
from hpo.storage.ledger import Ledger

FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
REPORTED = re.compile(r"^trial (\d+) \w+ after (\d+) epochs?, error ([\d.]+%)", re.MULTILINE)


def stored_trials(ledger: Ledger, suffix: str = "") -> list[FrozenTrial]:
    ledger.database.prepare_optuna()
    return ledger.database.read(
        lambda connection: optuna.load_study(
            study_name=ledger.name + suffix, storage=ledger.database.optuna_storage(connection)
        ).get_trials(deepcopy=False)
    )


def violations(
    ledger: Ledger, target: int, seen: Iterable[FrozenTrial] = (), log: str = ""
) -> Iterator[str]:
    """`seen` are trials that were once read as finished, and `log` is what launchers printed."""
    trials, reruns = stored_trials(ledger), stored_trials(ledger, ".finalists")
    finished = {trial.number: trial for trial in trials if trial.state in FINISHED}
    if len(finished) != target:
        yield f"{len(finished)} trials finished, not {target}"
    for trial in (*trials, *reruns):
        if not trial.state.is_finished():
            yield f"trial {trial.number} is still {trial.state.name}"
    for params, times in Counter(str(sorted(t.params.items())) for t in finished.values()).items():
        if times > 1:
            yield f"counted {times} times: {params}"
    runs = [(t.user_attrs["config"], t.user_attrs["seed"]) for t in reruns if t.state in FINISHED]
    if len(runs) != len(set(runs)):
        yield "a finalist's run was counted twice"
    for trial in finished.values():
        config = ledger.study.trial_config(trial.params, trial.user_attrs["seed"])
        broken = trial.user_attrs["stop"] == "given up"
        if trial.value != (1.0 if broken else true_error(config, trial.user_attrs["epochs"])):
            yield f"trial {trial.number} has a value that its config does not give"
    for trial in seen:
        if finished.get(trial.number) != trial:
            yield f"trial {trial.number} changed after it had finished"
    for number, epochs, error in REPORTED.findall(log):
        now = finished.get(int(number))
        if now is None or (now.last_step, f"{now.value:.2%}") != (int(epochs), error):
            yield f"trial {number} is not as a launcher reported it"
