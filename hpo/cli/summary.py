"""What follows the winner in a study's summary, on a terminal."""

from hpo.cli.output import print_table
from hpo.reporting.summary import Summary
from hpo.reporting.words import count

SHOWN = 12


def print_front(summary: Summary) -> None:
    metrics, trials = summary.spec.metrics, summary.front
    if summary.earlier:
        print(summary.earlier)
    if not trials:
        return
    spread = sorted({round(n * (len(trials) - 1) / (SHOWN - 1)) for n in range(SHOWN)})
    some = f", of which {SHOWN} are shown" if trials[SHOWN:] else ""
    print(f"The front has {count(len(trials), 'trial')}{some}, each by its one run in the search:")
    header = "Trial", *(f"{each.short} ({each.better})" for each in metrics)
    rows = (
        [trial.number, *(m.show(v) for m, v in zip(metrics, trial.values, strict=True))]
        for trial in (trials[index] for index in spread)
    )
    print_table(header, rows)
