"""What a support teaches: which head suits it, how sure that may be, and what seems misfiled.

All of it is found by leaving the support's own examples out. No query is used.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn import functional

from oneshot.metrics.calibration import fit_sharpness
from oneshot.metrics.few_shot import Support
from oneshot.metrics.heads import COLOURS, EXTRAS, FittedHead, Head, OwnHead

MOST_SAMPLED, EACH = 500, (5, 30)  # examples in all, and the least and most of a class
FOLDS, LEAST_KNOWN = 4, 10
COLOUR_WEIGHTS = 0.35, 0.7
# With one example a class no head can be tested. Among so many, a much shrunk one beats a cosine.
LEAST_UNTESTED, UNTESTED_SHRINKAGE = 20, 4.0
BETTER = 0.02  # of the separation that a simpler head has, which on a hard job is below zero
BURST = 0.25  # of the usual squared distance to the nearest other class
STRICTER = 3  # by embeddings, as different pictures of a distinct class lie close too
MOSTLY = 0.6
MISFILED = 0.6  # of the usual lead of an example's own class
OUTLYING = 5  # median deviations of those leads


@dataclass(frozen=True)
class Lesson:
    head: FittedHead | None
    """None if the model's own does as well."""
    sharpness: float | None
    """p = softmax(this × what ranks the classes). None if too few examples could be left out."""
    sampled: Tensor
    """The positions of the examples that the head is fitted to. With only some of a burst's frames,
    it would shrink what tells classes apart and leave the others' jitter to decide."""
    shots: Tensor
    """Those that count as evidence: one of a burst."""
    suspects: Tensor
    """As `misfiled` gives them. They teach nothing, and set no threshold."""

    def to_bytes(self) -> bytes:
        parts = {k: v for k, v in vars(self).items() if k != "head" and v is not None}
        parts |= vars(self.head) if self.head else {}
        return save({k: _tensor(v) for k, v in parts.items()})

    @classmethod
    def from_bytes(cls, contents: bytes) -> Self:
        parts = load(contents)
        head = None
        if "centre" in parts:
            options = parts["colour"].item(), parts["shrinkage"].item()
            head = FittedHead(*options, parts["centre"], parts["directions"])
        sharpness = parts["sharpness"].item() if "sharpness" in parts else None
        return cls(head, sharpness, parts["sampled"], parts["shots"], parts["suspects"])


class Known(NamedTuple):
    """Examples that were left out, as queries among the rest."""

    logits: Tensor
    likeness: Tensor
    classes: Tensor

    @property
    def separation(self) -> float:
        """The right class's mean lead, in its standard deviations. Accuracy would often tie."""
        leads = _leads(self.logits, self.classes)[0]
        return float((leads.mean() / leads.std()).nan_to_num(0))


def teach(own: OwnHead, support: Support) -> Lesson:
    most = min(max(MOST_SAMPLED // len(support.counts), EACH[0]), EACH[1])
    rows = spread_over_classes(support, most, MOST_SAMPLED)
    suspects = misfiled(support, rows)
    rows = rows[~torch.isin(rows, suspects[:, 0])]
    shots = rows[is_new_shot(support.only(rows))]
    sample, head, sharpness = support.only(shots), None, None
    weights = COLOUR_WEIGHTS if sample.embeddings[:, -COLOURS:].any() else ()
    if len(sample.counts) > 1 and sample.counts[sample.counts > 1].sum() >= LEAST_KNOWN:
        best = left_out(own, sample)
        for rival in map(FittedHead, (0, *weights)):
            known = left_out(rival, sample)
            if known.separation > best.separation + BETTER * abs(best.separation):
                head, best = rival, known
        sharpness = fit_sharpness(best.logits, best.classes)
    elif len(sample.counts) >= LEAST_UNTESTED and not own.calibration.scale:
        head = FittedHead(min(weights, default=0), UNTESTED_SHRINKAGE)
    return Lesson(head and head.refitted(support.only(rows)), sharpness, rows, shots, suspects)


def left_out(head: Head, sample: Support) -> Known:
    """Each example but a class's only one, by a head that was fitted without it."""
    folds = ((sample.places + sample.classes) % FOLDS).where(sample.counts[sample.classes] > 1, -1)
    found = []
    for asked in (folds == fold for fold in folds[folds >= 0].unique()):
        rest = sample.only(~asked)
        scores = head.refitted(rest).against(rest)(sample.embeddings[asked])
        found.append((*scores, sample.classes[asked]))
    return Known(*map(torch.cat, zip(*found, strict=True)))


def spread_over_classes(support: Support, each: int, most: int) -> Tensor:
    """Rising positions of about `most` examples: up to `each` of a class, evenly spaced in it."""
    sizes, taken = support.counts[support.classes], support.counts.clamp(max=each)
    share = min(most / int(taken.sum()), 1)
    classes = torch.arange(len(taken) + 1, dtype=torch.float64).mul(share).ceil().diff() > 0
    return ((support.places * each % sizes < each) & classes[support.classes]).nonzero()[:, 0]


def is_new_shot(sample: Support) -> Tensor:
    """False for a copy of an earlier example of its class, or another frame of the same burst."""
    embeddings, sketches = sample.embeddings[:, :-EXTRAS], sample.embeddings[:, -EXTRAS:-COLOURS]
    same = sample.classes[:, None] == sample.classes
    ratios = torch.full((len(same),), torch.inf)
    views = (sketches - sketches.mean(1, True), 1), (embeddings, STRICTER)
    for x, weight in () if same.all() else views:
        apart = 1 - functional.normalize(x) @ functional.normalize(x).T
        usual = apart.masked_fill(same, torch.inf).amin(1).median()
        ratios = ratios.fmin(weight * apart.where(same.tril(-1), torch.inf).amin(1) / usual)
    # Where most come in bursts, the few that lie a little further apart do too.
    in_bursts = (ratios <= BURST).sum() > MOSTLY * ratios.isfinite().sum()
    return ratios > BURST * (2 if in_bursts else 1)


def misfiled(support: Support, rows: Tensor) -> Tensor:
    """`[suspect, 2]`: those of `rows` that are clearly more like another class, each with that."""
    classes = support.classes[rows]
    sizes = support.counts[classes, None]
    if len(support.counts) < 2 or not (testable := sizes[:, 0] > 1).any():
        return rows.new_zeros(0, 2)
    x, means = support.embeddings[rows, :-EXTRAS], support.means[:, :-EXTRAS]
    centre, others = means.mean(0), (sizes * means[classes] - x) / (sizes - 1).clamp(min=1)
    x, means, others = (functional.normalize(each - centre) for each in (x, means, others))
    leads, rivals = _leads(
        (x @ means.T).scatter(1, classes[:, None], (x * others).sum(1, True)), classes
    )
    # Where classes overlap anyway, an example that is nearer to another is no surprise.
    usual = leads[testable].median()
    least = min(-MISFILED * usual, usual - OUTLYING * (leads[testable] - usual).abs().median())
    return torch.stack([rows, rivals], 1)[testable & (leads < least)]


def _leads(scores: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """How far each row's own class is ahead of the best other, and which that is."""
    best, rivals = scores.scatter(1, classes[:, None], -torch.inf).max(1)
    return scores.gather(1, classes[:, None])[:, 0] - best, rivals


def _tensor(value: Tensor | float) -> Tensor:
    if isinstance(value, Tensor):
        return value.contiguous()
    return torch.tensor(value, dtype=torch.float64)
