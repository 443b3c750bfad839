"""The Markdown note that the dashboard shows on a study."""

import warnings

import optuna

from hpo.storage.study_storage import StudyStorage, Transaction
from hpo.study.spec import StudySpec
from hpo.study.winner import Winner

OWN_NOTES = "*hpo rewrites everything above this line. Your own notes go below it.*"


def update_note(storage: StudyStorage) -> None:
    with warnings.catch_warnings(action="ignore"):
        import optuna_dashboard  # slow to import, and only a launcher needs it

    def write(transaction: Transaction) -> None:
        view = storage.database.optuna_storage(transaction.connection)
        study = optuna.load_study(study_name=storage.name, storage=view)
        own = optuna_dashboard.get_note(study).partition(OWN_NOTES)[2]
        optuna_dashboard.save_note(study, _note(storage.spec, transaction.state.winner) + own)

    storage.database.prepare_optuna()
    storage.write(write)


def _note(spec: StudySpec, winner: Winner | None) -> str:
    """Nothing that a user typed is in it but checked keys and values, so it needs no escaping."""
    metric, search, defaults = spec.metric, spec.search, spec.baseline or {}
    rungs = ", ".join(map(str, spec.rungs)) if search.pruner != "none" else ""
    lines = [
        winner.sentence(metric) if winner else "No trial has finished with a score yet.",
        "",
        'The dashboard\'s "Best trial" is the best single run, which is partly luck. The winner is '
        "chosen by re-running the best few configs and the default on fresh seeds; those runs are "
        "in the study whose name ends in `.finalists`.",
        "",
        "### What was searched",
        f"{spec.description} The sampler is `{search.sampler}`. A trial trains for up to "
        f"{spec.steps} {metric.step}s"
        + (f" and may be pruned after {metric.step} {rungs}." if rungs else ".")
        + " A pruned trial's value is from a shorter training"
        + ("." if metric.worst is None else f"; a failed one's is {metric.worst:g}."),
        "",
        "| Hyperparameter | Range | Default |",
        "|---|---|---|",
        *(f"| `{k}` | {d} | {defaults.get(k, '')} |" for k, d in spec.space.dimensions.items()),
        *(f"| `{key}` | same as `{leader}` | |" for key, leader in spec.space.ties.items()),
        "",
        OWN_NOTES,
    ]
    return "\n".join(lines)
