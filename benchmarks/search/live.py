"""Our search beside TPE with successive halving, with real trainings and no surrogate.

python -m benchmarks.search.live

The study is `omniglot`, shortened. The peer goes on until it has spent what our search did,
finalists included. Each winner is then retrained on seeds that neither search saw.
"""

from collections.abc import Iterator

import numpy as np
import typer

from benchmarks.figures import percent, print_table
from benchmarks.search.ours import NO_CHECKPOINT, our_search
from benchmarks.search.peers import peer_search
from hpo.cli import options
from hpo.search.trial import derive_seed
from hpo.space import Params
from hpo.study import Study
from hpo.study_file import load_study, parse_overrides
from hpo.workers.learner import Learner, Seat
from hpo.workers.torch_learner import TorchLearner
from oneshot.devices import find_device

PEER = "TPE + halving"
SHORTENED = {
    "training.epochs": 48,
    "search.epochs": 16,
    "search.trials": 60,
    "batch.per_epoch": 20,
    "validation.drawers": 6,
}


def retrained_error(study: Study, learner: Learner, params: Params, retrainings: int) -> float:
    errors = []
    for index in range(retrainings):
        config = study.retraining(params, derive_seed(study.search.seed, "unseen", index))
        *_, last = learner.start(config, NO_CHECKPOINT).results(lambda: False)
        errors.append(last.best_error)
    return float(np.mean(errors))


def main(
    seeds: int = 3,
    retrainings: int = 4,
    settings: options.Settings = None,
    device: options.Device = None,
    data: options.Data = None,
) -> None:
    learner, errors = TorchLearner(Seat(str(find_device(device)), 1), data), []

    def rows() -> Iterator[tuple[object, ...]]:
        for seed in range(seeds):
            changes = SHORTENED | parse_overrides(settings or []) | {"search.seed": seed}
            study = load_study("omniglot", changes)
            (ours,) = our_search(study, learner, [study.search.trials])
            theirs = next(o for o in peer_search(PEER, study, learner) if o.cost >= ours.cost)
            pair = [retrained_error(study, learner, o.winner, retrainings) for o in (ours, theirs)]
            errors.append(pair)
            spent = f"{theirs.trials} trials, {theirs.cost / ours.cost:.2f} of our compute"
            yield seed, *(percent([each]) for each in (*pair, pair[1] - pair[0])), spent
        mine, peers = np.transpose(errors)
        yield "mean", percent(mine), percent(peers), percent(peers - mine), ""

    print_table(("Seed", "hpo, error in %", PEER, "Difference", "The peer had"), rows())


if __name__ == "__main__":
    typer.run(main)
