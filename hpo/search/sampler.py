"""The next configuration to try. Whatever is proposed can be built and is within the cost cap."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from hpo.search.gp import GaussianProcess
from hpo.search.prior import Points, Prior
from hpo.search.tpe import TreeParzen
from hpo.search.trial import Trial
from hpo.space import Params
from hpo.study import Study

MAX_DRAWS = 5000
SHAPE_KEYS = ("size", "filters", "width", "convolutions", "padding", "final_pool")


class Model(Protocol):
    startup_trials: int
    """How many are drawn from the prior before it is fitted."""

    def candidates(self, trials: Sequence[Trial], generator: np.random.Generator) -> Points:
        """Points to try, best first."""


MODELS: dict[str, Callable[[Study, Prior], Model]] = {"gp": GaussianProcess, "tpe": TreeParzen}


class Sampler:
    def __init__(self, study: Study, starts: Sequence[Params] = ()) -> None:
        """`starts` are tried between the default config and the priors' favourite."""
        self.study, self.prior = study, Prior(study)
        self.starts = [study.default_params, *starts]
        if self.prior.favourite not in self.starts and study.admits(self.prior.favourite):
            self.starts.append(self.prior.favourite)
        kind = MODELS.get(study.search.sampler)
        self.model = kind(study, self.prior) if kind else None
        self.shape = np.array([key.endswith(SHAPE_KEYS) for key in study.space.dimensions])

    def propose(self, trials: Sequence[Trial], ordinal: int, seed: int) -> Params:
        """The `ordinal`th configuration. It repeats an earlier one only in an exhausted space."""
        if ordinal < len(self.starts):
            return self.starts[ordinal]
        repeat = None
        for point in self._points(trials, np.random.default_rng(seed)):
            params = self.prior.params(point)
            if self.study.admits(params):
                if all(params != trial.params for trial in trials):
                    return params
                repeat = repeat or params
        return repeat or self.study.default_params

    def _points(self, trials: Sequence[Trial], generator: np.random.Generator) -> Iterator[Points]:
        if self.model and sum(trial.finished for trial in trials) >= self.model.startup_trials:
            candidates = self.model.candidates(trials, generator)
            yield from candidates
            # Keep the best candidate's training settings, and look for a network that fits.
            yield from np.where(self.shape, self.prior.draw(500, generator), candidates[0])
        for _ in range(MAX_DRAWS // 50):
            yield from self.prior.draw(50, generator)


def starts_from(study: Study, earlier: Sequence[Params], count: int = 5) -> list[Params]:
    """The first `count` flat configs of `earlier` that, moved inside this space, can be trials."""
    starts = [study.default_params]
    for values in earlier:
        params = {key: d.nearest(values[key]) for key, d in study.space.dimensions.items()}
        if len(starts) <= count and params not in starts and study.admits(params):
            starts.append(params)
    return starts[1:]
