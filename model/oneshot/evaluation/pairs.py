"""A model's verdicts on a user's own pairs."""

from collections import Counter

import torch

from oneshot.data.images.files import Reason, Skipped
from oneshot.data.images.labels.listing import Entry, Listing
from oneshot.data.images.labels.pair_file import PairList
from oneshot.data.images.reading import contents
from oneshot.data.signatures import Seen
from oneshot.errors import InputError
from oneshot.evaluation.evaluator import Pairs
from oneshot.evaluation.job import met
from oneshot.inference.embedding import embed_examples
from oneshot.inference.examples import Example
from oneshot.inference.model import Model
from oneshot.metrics.calibration import fit_line
from oneshot.metrics.intervals import Score, wilson

AT_ONCE = 32


def score_pairs(
    model: Model, listed: PairList, seen: Seen | None, skipped: list[Skipped]
) -> tuple[Score, Pairs, bool]:
    """The balanced accuracy, the pairs, and whether the model's calibration holds for them.

    One with an image that is skipped is left out.
    """
    names = dict.fromkeys(name for *pair, _ in listed.pairs for name in map(str, pair))
    entries, embeddings, blank = [Entry(name, "", "", "") for name in names], {}, set()
    files = contents(Listing(listed.files, entries, []), entries, skipped)
    examples = (Example("", each.name, file, optional=True) for each, file in files)
    for batch in embed_examples(model, examples, skipped, thumbnails=True):
        known = met(batch, seen, model.config.image.kind)
        rows = zip(batch.examples, batch.descriptions, batch.blank, known, strict=True)
        for each, embedding, is_blank, is_met in rows:
            if is_met:
                skipped.append(Skipped(each.name, Reason.MET))
            else:
                embeddings[each.name] = embedding
                blank |= {each.name} if is_blank else set()
    pairs = [pair for pair in listed.pairs if pair[0] in embeddings and pair[1] in embeddings]
    counts = Counter(same for *_, same in pairs)
    if len(counts) < 2:
        raise InputError(
            f"{counts[True]} same and {counts[False]} different pairs are left to score, of "
            f"{len(listed.pairs) + len(listed.skipped)}: give some of each, of images that can be "
            "read and that the model has not met."
        )
    scores = []
    for start in range(0, len(pairs), AT_ONCE):
        chunk = pairs[start : start + AT_ONCE]
        a, b = (torch.stack([embeddings[str(pair[side])] for pair in chunk]) for side in (0, 1))
        scores += model.head.pairs(a, b).diagonal().tolist()
    same = torch.tensor([float(each) for *_, each in pairs], dtype=torch.float64)
    weights = 0.5 / torch.where(same > 0, counts[True], counts[False]).double()
    table = torch.tensor(scores, dtype=torch.float64)
    line = model.calibration.scale, model.calibration.offset
    if not (calibrated := model.suits(torch.stack(list(embeddings.values())))):
        line = fit_line(table, same, weights)
    logits = line[0] * table + line[1]
    logits[[a in blank or b in blank for a, b, _ in pairs]] = -torch.inf
    credits = torch.where(same > 0, logits > 0, logits < 0) + (logits == 0) / 2
    accuracy = (credits * weights).sum().item()
    # Pairs share images, so there are no more separate ones than there are images to fill.
    size = min(1 / weights.square().sum().item(), len(embeddings) / 2)
    return Score(accuracy, wilson(accuracy, size)), (logits, same, weights), calibrated
