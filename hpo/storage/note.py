"""The Markdown note that the dashboard shows on a study."""

from hpo.search.finalists import Winner
from hpo.space import Choice, Dimension
from hpo.study import Study

OWN_NOTES = "*hpo rewrites everything above this line. Your own notes go below it.*"


def study_note(study: Study, winner: Winner | None, existing: str) -> str:
    """Nothing that a user typed is in it but checked keys and values, so it needs no escaping."""
    config, search = study.config, study.search
    defaults = study.default_params
    rungs = ", ".join(map(str, study.rungs)) if search.pruner != "none" else ""
    lines = [
        winner.sentence() if winner else "No trial has finished with a score yet.",
        "",
        'The dashboard\'s "Best trial" is the best single run, which is partly luck. The winner is '
        "chosen by re-running the best few configs and the default on fresh seeds; those runs are "
        "in the study whose name ends in `.finalists`.",
        "",
        "### What was searched",
        f"The objective is the one-shot error on the validation part of `{config.data.source}` at "
        f"{config.image.size} px, with the `{config.recipe}` recipe and the `{search.sampler}` "
        f"sampler. A trial trains for up to {study.trial_epochs} epochs"
        + (f" and may be pruned after epoch {rungs}." if rungs else ".")
        + " A pruned trial's value is from a shorter training; a diverged one's is 1."
        + (
            f" No network costs over {search.max_macs:,.0f} MACs an image."
            if search.max_macs
            else ""
        ),
        "",
        "| Hyperparameter | Range | Default |",
        "|---|---|---|",
        *(f"| `{k}` | {describe(d)} | {defaults[k]} |" for k, d in study.space.dimensions.items()),
        *(f"| `{key}` | same as `{leader}` | |" for key, leader in study.space.ties.items()),
        "",
        OWN_NOTES,
    ]
    return "\n".join(lines) + existing.partition(OWN_NOTES)[2]


def describe(dimension: Dimension) -> str:
    if isinstance(dimension, Choice):
        return ", ".join(map(str, dimension.choices))
    step = f" in steps of {dimension.step}" if dimension.step > 1 else ""
    spacing = "" if dimension.spacing == "linear" else f", {dimension.spacing.replace('_', ' ')}"
    return f"{dimension.low:g} to {dimension.high:g}{step}{spacing}"
