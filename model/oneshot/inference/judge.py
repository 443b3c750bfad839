"""A support with what it has taught: its scores, and the thresholds that its evidence can give."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from oneshot.errors import InputError
from oneshot.metrics import thresholds
from oneshot.metrics.calibration import fit_line
from oneshot.metrics.cohort import Cohort
from oneshot.metrics.few_shot import Support
from oneshot.metrics.heads import Head, Match, OwnHead
from oneshot.metrics.teaching import LEAST_KNOWN, Lesson, is_new_shot, spread_over_classes
from oneshot.metrics.thresholds import LEAST_CLASSES, Strangers, needed, own_strangers, scores_of

REJECT = 0.1  # the rate of false accepts of `--reject`
SHARED = 0.85  # pairs share classes, which lets about a tenth more pass than was measured
OTHER_DAYS = 0.7  # more strangers pass on another day than on the one that the support shows
ASKED = 1500  # strangers, unless the rate needs more classes


@dataclass(frozen=True)
class Judge:
    own: OwnHead
    support: Support
    """Of descriptions."""
    lesson: Lesson
    calibrated: bool = False
    """Whether the model's calibration holds for images like these."""
    cohort: Cohort | None = None

    @property
    def head(self) -> Head:
        return self.lesson.head or self.own

    @cached_property
    def match(self) -> Match:
        return self.head.against(self.support)

    @property
    def sharpness(self) -> float | None:
        """None where no probability can be given. A single class would always get 100%."""
        if len(self.support.counts) < 2:
            return None
        return 1 if self.lesson.sharpness is None and self.calibrated else self.lesson.sharpness

    def scores(self, logits: Tensor, likeness: Tensor) -> Tensor:
        return scores_of(logits, likeness, len(self.support.counts))

    def rejecting(self, given: Support | None = None) -> float:
        """The threshold of `--reject`."""
        few = len(self.support.counts) < LEAST_CLASSES and not given
        if few and self.calibrated and not self.lesson.head:
            return self.own.calibration.reject_below
        return self.threshold(REJECT, given)

    def threshold(self, rate: float, given: Support | None = None) -> float:
        """From the strangers that were `given`, and further kinds as the rate needs them."""
        least, parts = needed(rate), list[Strangers]()
        if given:
            given = given.only(is_new_shot(given))
            parts.append(Strangers(self.scores(*self.match(given.embeddings)), given.classes))
        if sum(each.count for each in parts) < least and len(self.support.counts) > 1:
            parts.append(self._own_strangers(max(ASKED, 2 * least)))
        ours, floor = Strangers.joined(parts), -math.inf
        in_colour = self.lesson.head and self.lesson.head.colour  # which a cohort does not keep
        if ours.count < least and self.cohort and not in_colour:
            # They are less like the user's strangers, so none of the user's own may pass.
            floor = ours.threshold(0) if ours.count else floor
            parts += self._cohort_strangers(self.cohort)
        if (every := Strangers.joined(parts)).count < least:
            raise InputError(
                f"{rate:.2%} false accepts need {least:,} classes of your images to be measured "
                f"on, and there are {every.count:,}: {_allow(every.count)}add classes, or give "
                "--strangers or --threshold."
            )
        return max(every.threshold(rate if given and not parts[1:] else OTHER_DAYS * rate), floor)

    @cached_property
    def line(self) -> tuple[float, float] | None:
        """The scale and offset that make a pair's score a logit, if the support shows them."""
        same, different = self._pairs[0], self._pairs[1].scores
        if len(same) < LEAST_KNOWN or len(different) < LEAST_KNOWN:
            return None
        # Platt's targets, with a class as the unit: few classes cannot give certainty.
        doubt = 1 / (len(self.support.classes[self.lesson.shots].unique()) + 2) / 2
        sides = (same, 1 - doubt), (different, doubt)
        targets = torch.cat([torch.full_like(side, target) for side, target in sides])
        weights = torch.cat([torch.full_like(side, 0.5 / len(side)) for side, _ in sides])
        return fit_line(torch.cat([same, different]), targets, weights)

    def pair_threshold(self, rate: float) -> float:
        different = self._pairs[1]
        if different.count < needed(rate) and self.cohort and not self.lesson.head:
            return pair_threshold(thresholds.new_pairs(self.own, self.cohort.by_group())[1], rate)
        return pair_threshold(different, rate)

    @cached_property
    def _pairs(self) -> tuple[Tensor, Strangers]:
        return thresholds.new_pairs(self.head, [self.support.only(self.lesson.shots)])

    def _own_strangers(self, most: int) -> Strangers:
        sound = ~torch.isin(torch.arange(len(self.support.classes)), self.lesson.suspects[:, 0])
        support = self.support if sound.all() else self.support.only(sound)
        asked = spread_over_classes(support, max(most // len(support.counts), 1), most)
        sampled = sound.cumsum(0)[self.lesson.sampled] - 1
        return own_strangers(self.head, support, sampled, asked, len(self.support.counts))

    def _cohort_strangers(self, cohort: Cohort) -> list[Strangers]:
        """In supports of this one's size, of neighbouring classes, which are of one group."""
        whole, classes, found = cohort.support, len(self.support.counts), []
        each = round(len(self.support.classes) / classes)
        supports = max(len(whole.counts) // (classes + 1), 1)
        for members in torch.arange(len(whole.counts)).tensor_split(supports):
            support = whole.only(torch.isin(whole.classes, members) & (whole.places < each))
            rows = torch.arange(len(support.classes))
            head = self.head.refitted(support)
            found.append(own_strangers(head, support, rows, rows, classes))
        return found


def pair_threshold(different: Strangers, rate: float) -> float:
    if different.count < (least := needed(rate)):
        raise InputError(
            f"{rate:.2%} false accepts need {least:,} pairs of classes like yours to be measured "
            f"on, and there are {different.count:,}: {_allow(different.count)}give a --support "
            "with more classes."
        )
    return different.threshold(SHARED * rate)


def _allow(units: int) -> str:
    return f"allow {math.ceil(1000 / (units + 1)) / 10:g}%, " if units >= needed(0.5) else ""
