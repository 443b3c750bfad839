"""Our search beside stock Optuna's, on surrogates of recorded trainings.

python -m benchmarks.search --plot search.png
"""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from threadpoolctl import threadpool_limits

from benchmarks.figures import percent, print_table
from benchmarks.search.ours import Outcome, our_search
from benchmarks.search.peers import PEERS, peer_search
from benchmarks.search.plot import draw
from benchmarks.search.problems import (
    PROBLEMS,
    curves_file,
    problem_study,
    read_recordings,
    without,
)
from benchmarks.search.replay import SurrogateLearner, expected_error
from benchmarks.search.surrogate import Surrogate, held_out_correlations
from benchmarks.search.verdict import Record, compute_ratio

ENDS = (12, 25, 50, 100, 200)
VARIANTS: dict[str, dict[str, Any]] = {
    "hpo": {},
    "no priors": {},
    "no ladder": {"search.pruner": "none"},
    "no cost": {"search.equal_cost": False},
    "no finalists": {"search.finalists": 0},
    "TPE sampler": {"search.sampler": "tpe"},
    "random sampler": {"search.sampler": "random"},
}


def run_method(
    method: str,
    problem: str,
    surrogate: Surrogate,
    seeds: Iterable[int],
    ends: tuple[int, ...],
) -> Record:
    """Whatever a method does while it searches, its winner is retrained for the same compute."""
    judged, rows = surrogate.study, []
    retraining = surrogate.unit * judged.default.training.epochs
    for seed in seeds:
        study = problem_study(problem, **VARIANTS.get(method, {}), **{"search.seed": seed})
        study = without(study, "prior", "spread") if method == "no priors" else study
        learner = SurrogateLearner(study.spec, surrogate)
        outcomes: Iterable[Outcome]
        if method in PEERS:
            outcomes = itertools.islice(peer_search(method, learner), ends[-1])
        else:
            outcomes = our_search(learner, ends)
        rows.append(
            [
                (
                    each.cost / retraining,
                    expected_error(surrogate, judged.retraining(each.winner, 0)),
                )
                for each in outcomes
                if each.trials in ends
            ]
        )
    compute, error = np.moveaxis(np.array(rows), 2, 0)
    return Record(ends, compute, error)


def run_problem(problem: str, seeds: range, ends: tuple[int, ...]) -> dict[str, Record]:
    study, recordings = problem_study(problem), read_recordings(curves_file(problem))
    print(f"## {problem}: {len(recordings)} recorded trainings")
    found = held_out_correlations(study, recordings)
    print_table(
        ("Epochs", *map(str, found)),
        [("Rank correlation (held-out trainings)", *(f"{r:.2f} ({n})" for r, n in found.values()))],
    )
    surrogate = Surrogate(study, recordings)
    print(f"The default's expected error is {expected_error(surrogate, study.default):.2%}.")
    records = {
        name: run_method(name, problem, surrogate, seeds, ends) for name in (*VARIANTS, *PEERS)
    }
    best = min(PEERS, key=lambda peer: records[peer].error[:, -1].mean())

    def share(method: str, peer: str) -> str:
        ratio, low, high = compute_ratio(records[method], records[peer], ends[-1])
        return f"{ratio:.3f} ({low:.3f} to {high:.3f})".replace("inf", "never")

    def result(method: str) -> tuple[str, str, str]:
        compute, error = records[method].at(ends[-1])
        return method, percent(error), f"{compute.mean():.1f}"

    header = "Method", f"Error after {ends[-1]} trials, %", "Compute"
    print_table(
        (*header, "Share of it that hpo needs"), [(*result(p), share("hpo", p)) for p in PEERS]
    )
    print_table(
        (*header, f"Share needed of {best}'s", "Of random's"),
        [(*result(each), share(each, best), share(each, "random")) for each in VARIANTS],
    )
    return records


def main(
    problems: Annotated[list[str] | None, typer.Argument()] = None,
    seeds: int = 20,
    trials: int = 200,
    plot: Path | None = None,
) -> None:
    torch.set_num_threads(1)
    ends = (*(end for end in ENDS if end < trials), trials)
    with threadpool_limits(1):
        results = {each: run_problem(each, range(seeds), ends) for each in problems or PROBLEMS}
    if plot:
        draw(results, plot)


if __name__ == "__main__":
    typer.run(main)
