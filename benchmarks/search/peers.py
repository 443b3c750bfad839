"""Stock Optuna on the same learner, space, scales and top budget, from the same default config."""

from collections.abc import Callable, Iterator

import optuna
from optuna.pruners import BasePruner, HyperbandPruner, NopPruner, SuccessiveHalvingPruner
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState

from benchmarks.search.ours import NO_CHECKPOINT, Outcome
from hpo.search.trial import derive_seed
from hpo.space import Choice, Params
from hpo.study import Study
from hpo.workers.learner import Learner

REDUCTION = 4  # as in the ladder, and Optuna's default for successive halving


def _halving(study: Study) -> BasePruner:
    return SuccessiveHalvingPruner(min_resource=study.rungs[0], reduction_factor=REDUCTION)


def _hyperband(study: Study) -> BasePruner:
    return HyperbandPruner(study.rungs[0], study.trial_epochs, REDUCTION)


PEERS: dict[str, tuple[Callable[..., BaseSampler], Callable[[Study], BasePruner]]] = {
    "random": (RandomSampler, lambda _: NopPruner()),
    "random + halving": (RandomSampler, _halving),
    "TPE": (TPESampler, lambda _: NopPruner()),
    "TPE + halving": (TPESampler, _halving),
    "TPE + Hyperband": (TPESampler, _hyperband),
}


def peer_search(peer: str, study: Study, learner: Learner) -> Iterator[Outcome]:
    """The outcome after each trial, for ever. A network over the cost cap is refused for free."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    (sampler, pruner), seed = PEERS[peer], study.search.seed
    search = optuna.create_study(
        study_name=f"peer {seed}",  # Hyperband hashes it to choose brackets
        sampler=sampler(seed=seed),
        pruner=pruner(study),
    )
    winner, lowest, cost, trials = study.default_params, float("inf"), 0.0, 0
    search.enqueue_trial(
        {
            key: winner[key] if isinstance(each, Choice) else each.position(winner[key])
            for key, each in study.space.dimensions.items()
        }
    )
    while True:
        trial = search.ask()
        if not study.admits(params := _suggest(trial, study)):
            search.tell(trial, state=TrialState.PRUNED)
            continue
        config = study.trial_config(params, derive_seed(seed, "trial", trials))
        for result in learner.start(config, NO_CHECKPOINT).results(lambda: False):
            error = result.error if result.stop == "diverged" else result.best_error
            trial.report(error, result.epoch)
            if result.stop:
                search.tell(trial, error)
                winner, lowest = (params, error) if error < lowest else (winner, lowest)
            elif trial.should_prune():
                search.tell(trial, state=TrialState.PRUNED)
                break
        cost, trials = cost + result.cost, trials + 1
        yield Outcome(trials, cost, winner)


def _suggest(trial: optuna.Trial, study: Study) -> Params:
    return {
        key: (
            trial.suggest_categorical(key, each.choices)  # type: ignore[misc]
            if isinstance(each, Choice)
            else each.value(trial.suggest_float(key, 0, 1))
        )
        for key, each in study.space.dimensions.items()
    }
