"""Print the search benchmark's tables, from the results on record. `run` adds to those.

python -m benchmarks.search --plot search.png
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import typer

from benchmarks.figures import mean_and_margin, print_table
from benchmarks.search import stepless
from benchmarks.search.plot import draw
from benchmarks.search.regret import Cell, Runs, paired, ranks, ratio, regrets
from benchmarks.search.run import METHODS, read_results
from benchmarks.search.task import Array

Cells = Mapping[Cell, Runs]

BUDGETS = 5, 10, 20, 40
SEEDS = 10
REPEATED_AT = {"LCBench": BUDGETS[:-1], "TaskSet": BUDGETS}
"""The budgets at which the quick peers have that many seeds."""
OTHERS = [method for method in METHODS if not (method.startswith("hpo") or "by trials" in method)]
RELEASE = "hpo 0.2"
"""Its results are on record, and are not run again."""
BY_TRIALS = "hpo, by trials", "hpo, by trials, cannot resume", "Optuna's defaults, by trials"
VARIANTS = {
    "A third of the time, on 4 workers, against 10": (Cell("hpo, time limit", 13.3, 4), 10),
    "A third of the time, on 4 workers, against 20": (Cell("hpo, time limit", 26.6, 4), 20),
    "A wrong prior, at 20": (Cell("hpo, wrong prior", 20), 20),
    "A right prior, at 10": (Cell("hpo, right prior", 10), 10),
    "No resuming, at 10": (Cell("hpo, cannot resume", 10), 10),
    "No resuming, at 20": (Cell("hpo, cannot resume", 20), 20),
}


def against(theirs: Runs, ours: Runs) -> tuple[int, str]:
    """Their mean regret, and in brackets its excess over ours on the same runs."""
    a, b = paired([theirs, ours])
    excess, margin = mean_and_margin(a - b)
    return len(a), f"{a.mean():.3f} ({excess:+.3f} ± {margin:.3f})"


def comparison(
    cells: Cells, budgets: Sequence[float], workers: int, noisy: int
) -> Iterator[list[object]]:
    def row(method: str) -> list[Runs]:
        return [cells.get(Cell(method, budget, workers, noisy), {}) for budget in budgets]

    ours = row("hpo")
    yield ["**hpo**", len(ours[0]), *(f"**{np.mean([*each.values()]):.3f}**" for each in ours)]
    for method in (RELEASE, *OTHERS):
        if all(theirs := row(method)):
            counts, texts = zip(*map(against, theirs, ours), strict=True)
            yield [method, counts[0], *texts]


def best_peer(cells: Cells, budget: float, workers: int, noisy: int, prefix: str = "") -> list[str]:
    """The one beside which we do worst, on the runs that it shares with us."""
    ours = cells[Cell("hpo", budget, workers, noisy)]
    peers = [Cell(method, budget, workers, noisy) for method in OTHERS if method.startswith(prefix)]
    pairs = {peer.method: paired([ours, cells[peer]]) for peer in peers if peer in cells}
    best = max(pairs, key=lambda method: pairs[method][0].mean() / pairs[method][1].mean())
    share, low, high = ratio(*pairs[best])
    means = (f"{each:.3f}" for each in pairs[best].mean(1))
    return [str(pairs[best].shape[1]), *means, best, f"{share:.2f} ({low:.2f} to {high:.2f})"]


def by_trials(suites: Mapping[str, Cells]) -> Iterator[list[str]]:
    """Each search's excess over Optuna's defaults, where the limit is the same number of trials."""
    for method in BY_TRIALS:
        row = [method]
        for name, cells in suites.items():
            steps = [each.ticks for each in read_results(name.lower()) if each.method == method]
            row += [against(cells[Cell(method, 100)], cells[Cell(BY_TRIALS[-1], 100)])[1]]
            row += [f"{np.mean(steps):,.0f}"]
        yield row


def variants(suites: Mapping[str, Cells]) -> Iterator[list[str]]:
    """Those that are on record."""
    for title, (cell, at) in VARIANTS.items():
        if all(cell in cells for cells in suites.values()):
            pairs = (against(cells[cell], cells[Cell("hpo", at)]) for cells in suites.values())
            yield [title, *(f"{text}, {runs} runs" for runs, text in pairs)]


def seeds(runs: Runs) -> int:
    return len({seed for _, seed in runs})


def print_ranks(suites: Mapping[str, Array], methods: Sequence[str]) -> None:
    """Of each suite's `ranks`, in which hpo is the first method."""
    both = np.concatenate([*suites.values()], 1)
    print_table(
        ("Mean rank", *suites, f"Both, {both.shape[1]} runs", "Behind hpo by"),
        [
            (
                methods[row],
                *(f"{table[row].mean():.1f}" for table in (*suites.values(), both)),
                "{:.1f} ± {:.1f}".format(*mean_and_margin(both[row] - both[0])) if row else "",
            )
            for row in np.argsort(both.mean(1))
        ],
    )


def main(plot: Path | None = None) -> None:
    suites = {"LCBench": regrets("lcbench"), "TaskSet": regrets("taskset")}
    for name, cells in suites.items():
        print_table((name, "Runs", "10 trainings", "20"), comparison(cells, (10, 20), 1, 0))
    print_table(("XGBoost", "Runs", "100 trials"), comparison(regrets("xgboost"), (100,), 1, 0))

    print_table(
        ("Suite", "Workers", "Noise", "Trainings", "Runs", "hpo", "Best Optuna", "Which", "Ratio"),
        [
            (name, workers, "yes" if noisy else "no", budget, *best_peer(*key, "Optuna"))
            for name, cells in suites.items()
            for workers, noisy in ((1, 0), (1, 1), (4, 0), (4, 1))
            for budget in (10, 20)
            for key in [(cells, budget, workers, noisy)]
            if Cell("hpo", *key[1:]) in cells
        ],
    )

    methods = ["hpo", *(m for m in OTHERS if Cell(m, BUDGETS[-1]) in suites["LCBench"])]
    print_ranks({name: ranks(cells, methods, BUDGETS) for name, cells in suites.items()}, methods)
    repeated = [m for m in methods if all(seeds(c[Cell(m, 20)]) >= SEEDS for c in suites.values())]
    print_ranks({n: ranks(c, repeated, REPEATED_AT[n]) for n, c in suites.items()}, repeated)

    if rows := list(variants(suites)):
        print_table(("hpo with", *suites), rows)
    print_table(
        ("100 trials", *(f"{n}: {what}" for n in suites for what in ("regret", "steps"))),
        by_trials(suites),
    )
    stepless.print_tables()
    if plot:
        draw(suites, methods, BUDGETS, plot)


if __name__ == "__main__":
    typer.run(main)
