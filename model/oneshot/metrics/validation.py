"""The error that stops a training and ranks a trial: 20-way, within the validation alphabets."""

from collections.abc import Iterable

import torch

from oneshot.config.schema import Config
from oneshot.data.randomness import stream
from oneshot.data.splits import EvalSplit
from oneshot.metrics.few_shot import Support
from oneshot.metrics.scoring import Embedded, Scorer, embedded
from oneshot.metrics.tasks import by_character, draw_tasks, expected_accuracy, task_accuracy


def validation_error(scorer: Scorer, part: EvalSplit, config: Config) -> float:
    return error_of(
        scorer, embedded(scorer, part.with_drawers(slice(config.validation.drawers))), config
    )


def error_of(scorer: Scorer, alphabets: Iterable[Embedded], config: Config) -> float:
    """The one-shot error, in which each alphabet weighs the same, and within it each character."""
    if config.data.same_classes:
        return 1 - torch.cat([_across_days(scorer, each) for each in alphabets]).mean().item()
    options = config.validation
    groups = [(each.table, each.scores(scorer)) for each in alphabets]
    if not options.tasks:
        credits = [by_character(expected_accuracy(each), table).mean() for table, each in groups]
        return 1 - torch.stack(credits).mean().item()
    generator = stream(0, "validation")  # every training meets the same tasks
    credits = []
    for turn, (table, each) in enumerate(groups):
        count = len(range(turn, options.tasks, len(groups)))
        queries, supports = draw_tasks(table, count, generator)
        asked = each.reshape(table.numel(), -1)[queries[:, None], supports]
        credit = task_accuracy(asked, asked.new_zeros(count, dtype=torch.long))
        credits.append(credit[table.flatten()[queries] != table.flatten()[supports[:, 0]]])
    return 1 - torch.cat(credits).mean().item()


def _across_days(scorer: Scorer, group: Embedded) -> torch.Tensor:
    """Each class's accuracy. Even columns are its support, and odd ones queries of another day."""
    examples, queries = group.embeddings[:, ::2], group.embeddings[:, 1::2]
    support = Support(examples.flatten(0, 1), torch.full((len(examples),), examples.shape[1]))
    logits, _ = support.logits(scorer, queries.flatten(0, 1), 1, 1)
    answers = torch.arange(len(queries)).repeat_interleave(queries.shape[1])
    return task_accuracy(logits, answers).view(len(queries), -1).mean(1)
