"""Stock Optuna on the same learner, space, scales and top budget, from the same default config."""

from collections.abc import Callable, Iterator

import optuna
from optuna.pruners import BasePruner, HyperbandPruner, NopPruner, SuccessiveHalvingPruner
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState

from benchmarks.search.ours import Outcome, reports
from hpo.learners.base import Learner
from hpo.study.space import Choice, Params
from hpo.study.spec import StudySpec
from hpo.study.trial import derive_seed

REDUCTION = 4  # as in the ladder, and Optuna's default for successive halving


def _halving(spec: StudySpec) -> BasePruner:
    return SuccessiveHalvingPruner(min_resource=spec.rungs[0], reduction_factor=REDUCTION)


def _hyperband(spec: StudySpec) -> BasePruner:
    return HyperbandPruner(spec.rungs[0], spec.steps or "auto", REDUCTION)


PEERS: dict[str, tuple[Callable[..., BaseSampler], Callable[[StudySpec], BasePruner]]] = {
    "random": (RandomSampler, lambda _: NopPruner()),
    "random + halving": (RandomSampler, _halving),
    "TPE": (TPESampler, lambda _: NopPruner()),
    "TPE + halving": (TPESampler, _halving),
    "TPE + Hyperband": (TPESampler, _hyperband),
}


def peer_search(peer: str, learner: Learner) -> Iterator[Outcome]:
    """The outcome after each trial, for ever. A network over the cost cap is refused for free."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    spec = learner.spec
    (sampler, pruner), seed = PEERS[peer], spec.search.seed
    search = optuna.create_study(
        study_name=f"peer {seed}",  # Hyperband hashes it to choose brackets
        sampler=sampler(seed=seed),
        pruner=pruner(spec),
    )
    winner, lowest, cost, trials = spec.baseline or {}, float("inf"), 0.0, 0
    search.enqueue_trial(
        {
            key: winner[key] if isinstance(each, Choice) else each.position(winner[key])
            for key, each in spec.space.dimensions.items()
        }
    )
    while True:
        trial = search.ask()
        if not learner.is_feasible(params := _suggest(trial, spec)):
            search.tell(trial, state=TrialState.PRUNED)
            continue
        for result in reports(learner, params, derive_seed(seed, "trial", trials)):
            error = result.value if result.stop == "diverged" else result.best or result.value
            assert error is not None and result.step is not None
            trial.report(error, result.step)
            if result.stop:
                search.tell(trial, error)
                winner, lowest = (params, error) if error < lowest else (winner, lowest)
            elif trial.should_prune():
                search.tell(trial, state=TrialState.PRUNED)
                break
        cost, trials = cost + result.cost, trials + 1
        yield Outcome(trials, cost, winner)


def _suggest(trial: optuna.Trial, spec: StudySpec) -> Params:
    return {
        key: (
            trial.suggest_categorical(key, each.choices)
            if isinstance(each, Choice)
            else each.value(trial.suggest_float(key, 0, 1))
        )
        for key, each in spec.space.dimensions.items()
    }
