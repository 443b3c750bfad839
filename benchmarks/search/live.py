"""Our search beside TPE with successive halving, with real trainings and no surrogate.

python -m benchmarks.search.live

The study is `omniglot`, shortened. The peer goes on until it has spent what our search did,
finalists included. Each winner is then retrained on seeds that neither search saw.
"""

from collections.abc import Iterator

import numpy as np
import typer

from benchmarks.figures import percent, print_table
from benchmarks.search.ours import our_search, reports
from benchmarks.search.peers import peer_search
from hpo.cli import options
from hpo.learners.siamese.learner import SiameseLearner
from hpo.learners.siamese.study_file import load_study
from hpo.study.overrides import parse_overrides
from hpo.study.space import Params
from hpo.study.trial import derive_seed

PEER = "TPE + halving"
SHORTENED = {
    "training.epochs": 48,
    "search.epochs": 16,
    "search.trials": 60,
    "batch.per_epoch": 20,
    "validation.drawers": 6,
}


def retrained_error(learner: SiameseLearner, params: Params, retrainings: int) -> float:
    spec, errors = learner.spec, []
    full = spec.model_copy(update={"steps": learner.configs.default.training.epochs})
    for index in range(retrainings):
        seed = derive_seed(spec.search.seed, "unseen", index)
        *_, last = reports(SiameseLearner(full, learner.data), params, seed)
        errors.append(last.best or 0.0)
    return float(np.mean(errors))


def main(
    seeds: int = 3,
    retrainings: int = 4,
    settings: options.Settings = None,
    data: options.Data = None,
) -> None:
    errors = []

    def rows() -> Iterator[tuple[object, ...]]:
        for seed in range(seeds):
            changes = SHORTENED | parse_overrides(settings or []) | {"search.seed": seed}
            learner = SiameseLearner(load_study("omniglot", changes), data)
            (ours,) = our_search(learner, [learner.spec.search.trials])
            theirs = next(o for o in peer_search(PEER, learner) if o.cost >= ours.cost)
            pair = [retrained_error(learner, o.winner, retrainings) for o in (ours, theirs)]
            errors.append(pair)
            spent = f"{theirs.trials} trials, {theirs.cost / ours.cost:.2f} of our compute"
            yield seed, *(percent([each]) for each in (*pair, pair[1] - pair[0])), spent
        mine, peers = np.transpose(errors)
        yield "mean", percent(mine), percent(peers), percent(peers - mine), ""

    print_table(("Seed", "hpo, error in %", PEER, "Difference", "The peer had"), rows())


if __name__ == "__main__":
    typer.run(main)
