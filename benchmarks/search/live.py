"""Our search beside two others, with real Omniglot trainings and no priors.

python -m benchmarks.search.live

The study is `live.toml`. Every epoch costs the same, and every
search gets the same number. Each winner is then retrained on seeds that no search saw.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import optuna
import torch
import typer

from benchmarks.figures import percent, print_table
from benchmarks.search.clock import Setting
from benchmarks.search.ours import VirtualStudy
from benchmarks.search.peers.optuna import TPEHalving
from benchmarks.search.task import Parameter, Task
from hpo.cli import options
from hpo.learners.base import Job
from hpo.learners.siamese.learner import SiameseLearner
from hpo.learners.siamese.study_file import load_study
from hpo.study.space import Params
from hpo.study.spec import MAX_TRIALS, StudySpec
from hpo.study.trial import Report, derive_seed

EPOCHS, RETRAINING = 32, 64
SEARCH = {"rungs": None, "keep": 0.5, "finalists": 0, "trials": MAX_TRIALS}


def spec_of(seed: int, epochs: int, **search: object) -> StudySpec:
    """A training is validated at its end and at powers of two, where all methods have rungs."""
    changes = {"training.epochs": RETRAINING, "search.epochs": epochs, "validation.every": epochs}
    changes |= {"validation.drawers": 4 if epochs == EPOCHS else 10}
    spec = load_study(Path(__file__).with_suffix(".toml"), changes)
    settings = spec.search.model_copy(update=SEARCH | {"seed": seed} | search)
    return spec.model_copy(update={"search": settings})


def reports(learner: SiameseLearner, params: Params, seed: int) -> Iterator[Report]:
    """A training that is paused just waits here, in memory."""
    run = learner.start(Job(params, seed, Path("/nonexistent")))
    return (each for each in run.reports(lambda: False) if isinstance(each, Report))


def our_winner(learner: SiameseLearner) -> Params:
    study = VirtualStudy(learner.spec, learner.is_feasible)
    runs: dict[tuple[int, int], Iterator[Report]] = {}
    while trial := study.claim():
        if (name := (trial.config_id, trial.redone)) not in runs:
            runs[name] = reports(learner, trial.params, trial.seed)
        while trial.state == "RUNNING":
            trial = study.report(trial, next(runs[name]))
    winner = study.scheduler.winner(study.state)
    assert winner is not None
    return winner.params


def optunas_winner(learner: SiameseLearner, budget: int) -> Params:
    """A network over the cost cap is refused for free, and the last trial may overrun."""
    dimensions, seed = learner.spec.space.dimensions, learner.spec.search.seed
    task = Task("live", "", tuple(map(Parameter, dimensions)), EPOCHS, np.array)
    peer, configs = TPEHalving(Setting(task, seed, budget)), {}
    while budget > 0 and (job := peer.ask()):
        number, positions = job
        configs[number] = params = {k: each.value(positions[k]) for k, each in dimensions.items()}
        if not learner.is_feasible(params):
            peer.study.tell(peer.trials[number], state=optuna.trial.TrialState.PRUNED)
            continue
        for report in reports(learner, params, derive_seed(seed, "trial", number)):
            error = 1.0 if report.stop == "diverged" else report.best or 0.0
            step = EPOCHS if report.stop else report.step or 0
            if not peer.tell(number, step, error):
                break
        budget -= report.step or 0
    return configs[peer.study.best_trial.number]


def main(
    seeds: int = 3,
    first_seed: int = 0,
    trainings: int = 40,
    retrainings: int = 2,
    data: options.Data = None,
) -> None:
    torch.set_num_threads(1)
    budget, errors = trainings * EPOCHS, []

    def retrained(params: Params, seed: int) -> float:
        learner = SiameseLearner(spec_of(seed, RETRAINING, rungs=[]), data)
        runs = (
            reports(learner, params, derive_seed(seed, "unseen", n)) for n in range(retrainings)
        )
        return float(np.mean([last.best or 1.0 for *_, last in runs]))

    def rows() -> Iterator[tuple[object, ...]]:
        for seed in range(first_seed, first_seed + seeds):
            fitted, drawn = (
                SiameseLearner(spec_of(seed, EPOCHS, budget=budget, sampler=sampler), data)
                for sampler in ("fitted", "random")
            )
            winners = our_winner(fitted), optunas_winner(fitted, budget), our_winner(drawn)
            errors.append([retrained(params, seed) for params in winners])
            yield seed, *(percent([each]) for each in errors[-1])
        ours, *others = np.transpose(errors)
        yield "Behind hpo by", "", *(percent(each - ours) for each in others)

    header = "hpo: validation error, %", "Optuna TPE + halving", "hpo with random sampling"
    print_table(("Seed", *header), rows())


if __name__ == "__main__":
    typer.run(main)
