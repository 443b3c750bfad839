"""The error that stops a training and ranks a trial: 20-way, within the validation alphabets."""

import torch

from oneshot.config.schema import Validation
from oneshot.data.randomness import stream
from oneshot.data.splits import EvalSplit
from oneshot.metrics.scoring import Scorer, group_scores
from oneshot.metrics.tasks import by_character, draw_tasks, expected_accuracy, task_accuracy


def validation_error(scorer: Scorer, part: EvalSplit, options: Validation) -> float:
    part = part.with_drawers(slice(options.drawers))
    scores = group_scores(scorer, part)
    if not options.tasks:
        pairs = zip(scores, part.groups.values(), strict=True)
        credits = [by_character(expected_accuracy(each), table).mean() for each, table in pairs]
        return 1 - torch.stack(credits).mean().item()
    generator = stream(0, "validation")  # every training meets the same tasks
    credits = []
    for turn, (table, each) in enumerate(zip(part.groups.values(), scores, strict=True)):
        count = len(range(turn, options.tasks, len(part.groups)))
        queries, supports = draw_tasks(table, count, generator)
        asked = each.reshape(table.numel(), -1)[queries[:, None], supports]
        credit = task_accuracy(asked, asked.new_zeros(count, dtype=torch.long))
        credits.append(credit[table.flatten()[queries] != table.flatten()[supports[:, 0]]])
    return 1 - torch.cat(credits).mean().item()
