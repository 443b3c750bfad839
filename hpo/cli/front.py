"""What follows the winner in a study's summary: its front, and what it learnt from."""

import shlex

from hpo.cli.output import print_table
from hpo.reporting.earlier import earlier_summary
from hpo.reporting.words import count
from hpo.study.front import front
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState

SHOWN = 12


def print_front(spec: StudySpec, state: StudyState) -> None:
    if helped := earlier_summary(spec, state):
        print(helped)
    if not (spec.others and (trials := front(spec, state.trials))):
        return
    spread = sorted({round(n * (len(trials) - 1) / (SHOWN - 1)) for n in range(SHOWN)})
    some = f", of which {SHOWN} are shown" if trials[SHOWN:] else ""
    print(f"The front has {count(len(trials), 'trial')}{some}, each by its one run in the search:")
    header = "Trial", *(f"{each.short} ({each.better})" for each in spec.metrics)
    rows = (
        [trial.number, *(m.show(v) for m, v in zip(spec.metrics, trial.values, strict=True))]
        for trial in (trials[index] for index in spread)
    )
    print_table(header, rows)


def where_flag(spec: StudySpec, state: StudyState) -> str:
    """An example of `--where` for this study, after a space, or nothing for one objective."""
    if not (spec.others and (trials := front(spec, state.trials))):
        return ""
    metric, limit = spec.others[0], trials[len(trials) // 2].others[0]
    comparison = "<=" if metric.direction == "minimize" else ">="
    return " --where " + shlex.quote(f"{metric.short} {comparison} {limit!r}".removesuffix(".0"))
