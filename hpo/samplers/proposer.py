"""The next config to try: a starting point, or a sampler's best candidate that is feasible."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from hpo.samplers.base import Sampler
from hpo.samplers.gp import GPSampler
from hpo.samplers.prior import Points, Prior
from hpo.samplers.tpe import TPESampler
from hpo.study.space import Params, Value
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial

MAX_DRAWS = 5000

SAMPLERS: dict[str, Callable[[StudySpec, Prior], Sampler]] = {"gp": GPSampler, "tpe": TPESampler}
"""By the value of `search.sampler`. With `random` there is none, and the prior does it all."""

Feasible = Callable[[Params], bool]


class Proposer:
    def __init__(
        self, spec: StudySpec, is_feasible: Feasible, starts: Sequence[Params] = ()
    ) -> None:
        """`starts` are tried between the default config and the prior's mode."""
        self.spec, self.is_feasible, self.prior = spec, is_feasible, Prior(spec)
        self.starts = [*starts] if spec.baseline is None else [spec.baseline, *starts]
        if self.prior.mode not in self.starts and is_feasible(self.prior.mode):
            self.starts.append(self.prior.mode)
        kind = SAMPLERS.get(spec.search.sampler)
        self.sampler = kind(spec, self.prior) if kind else None

    def propose(self, trials: Sequence[Trial], config_id: int, seed: int) -> Params:
        """It repeats an earlier config only when the space is used up."""
        if config_id < len(self.starts):
            return self.starts[config_id]
        repeat = None
        for point in self._points(trials, np.random.default_rng(seed)):
            params = self.prior.params(point)
            if self.is_feasible(params):
                if all(params != trial.params for trial in trials):
                    return params
                repeat = repeat or params
        return repeat or self.spec.baseline or self.prior.mode

    def _points(self, trials: Sequence[Trial], generator: np.random.Generator) -> Iterator[Points]:
        if self.sampler and sum(trial.finished for trial in trials) >= self.sampler.startup_trials:
            candidates = self.sampler.candidates(trials, generator)
            yield from candidates
            # None was feasible. Keep what can be kept of the best, and draw its structure again.
            space = self.spec.space
            structural = [key in space.structural for key in space.dimensions]
            yield from np.where(structural, self.prior.draw(500, generator), candidates[0])
        for _ in range(MAX_DRAWS // 50):
            yield from self.prior.draw(50, generator)


def starts_from(
    spec: StudySpec, is_feasible: Feasible, earlier: Sequence[Mapping[str, Value]], count: int = 5
) -> list[Params]:
    """The first `count` configs of `earlier` that, moved inside this space, can be trials."""
    starts, mode = list[Params](), Prior(spec).mode
    for values in earlier:
        params = {k: d.nearest(values.get(k, mode[k])) for k, d in spec.space.dimensions.items()}
        if params not in (spec.baseline, *starts) and is_feasible(params):
            starts.append(params)
    return starts[:count]
