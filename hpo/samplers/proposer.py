"""The next config to try: a starting point, or a sampler's best candidate that is feasible."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from hpo.samplers.base import USUAL, Sampler, SamplerBudget
from hpo.samplers.prior import Points, Prior
from hpo.samplers.tpe import TPESampler
from hpo.study.space import Choice, Params
from hpo.study.spec import StudySpec
from hpo.study.trial import VOID, Trial, signature

MAX_DRAWS, MAX_REPEATS = 5000, 1000

Feasible = Callable[[Params], bool]


class Proposer:
    def __init__(
        self,
        spec: StudySpec,
        is_feasible: Feasible,
        starts: Sequence[Params] = (),
        fitted: Callable[[], Sampler] | None = None,
    ) -> None:
        """`starts` are tried after the spec's own.

        `fitted` gives that sampler, for a caller that has one to share.
        """
        self.spec, self.is_feasible, self.prior = spec, is_feasible, Prior(spec)
        own = [each for each in spec.starts if each == spec.baseline or is_feasible(each)]
        self.starts = [*own, *(each for each in starts if each not in own)]
        self._fitted = fitted

    @cached_property
    def sampler(self) -> Sampler | None:
        """None for `random`, where the prior does it all."""
        from hpo.samplers.fitted import FittedSampler  # SciPy, which a first trial need not await

        if self.spec.search.sampler == "fitted":
            return self._fitted() if self._fitted else FittedSampler(self.spec)
        return TPESampler(self.spec, self.prior) if self.spec.search.sampler == "tpe" else None

    def propose(
        self, trials: Sequence[Trial], config_id: int, seed: int, budget: SamplerBudget = USUAL
    ) -> Params:
        """A feasible config. It repeats an earlier one only when the space is used up."""
        if config_id < len(self.starts):
            return self.starts[config_id]
        if not self.spec.space.dimensions:  # no key has been asked for yet
            ranks = zip(*(each.params for each in self.spec.earlier), strict=False)
            return next(itertools.islice(itertools.chain(*ranks), config_id, None), {})
        repeats, trials = [], [t for t in trials if t.stop != "refused" and t.config_id != VOID]
        for point in self._points(trials, np.random.default_rng(seed), budget):
            params = self.spec.space.active(self.prior.params(point))
            if self.is_feasible(params):
                if not is_repeat(params, trials):
                    return params
                repeats.append(params)
                if len(repeats) == MAX_REPEATS:
                    break
        return next(iter(repeats), self.spec.baseline or self.prior.mode)

    def _points(
        self, trials: Sequence[Trial], generator: np.random.Generator, budget: SamplerBudget
    ) -> Iterator[Points]:
        candidates = self.sampler.candidates(trials, generator, budget) if self.sampler else None
        if candidates is not None:
            yield from candidates
            # None would do. Keep what can be kept of the best, and draw its structure again.
            space = self.spec.space
            choices = [key for key, each in space.dimensions.items() if isinstance(each, Choice)]
            redrawn = [key in (space.structural or choices) for key in space.dimensions]
            if any(redrawn):
                yield from np.where(redrawn, self.prior.draw(500, generator), candidates[0])
        for _ in range(MAX_DRAWS // 50):
            yield from self.prior.draw(50, generator)


def is_repeat(params: Params, trials: Sequence[Trial]) -> bool:
    """Whether a trial has had these values, of the keys that it used."""
    wanted = signature(params)
    return any(trial.signature and trial.signature <= wanted for trial in trials)
