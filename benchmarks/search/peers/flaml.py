"""FLAML's BlendSearch, with its own scheduler."""

import itertools
import logging
from typing import Any

from flaml import BlendSearch, tune

from benchmarks.search.clock import Setting
from benchmarks.search.peers.rungs import AskedLengths
from benchmarks.search.task import FIRST_RUNG, Config, Parameter


class FLAML(AskedLengths):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        logging.disable(logging.WARNING)
        task, self.names = setting.task, map(str, itertools.count())
        space = {each.name: _domain(each) for each in task.parameters if not each.when}
        for parent in task.parameters:
            if children := [p for p in task.parameters if p.when and p.when[0] == parent.name]:
                branches = [{parent.name: choice} for choice in parent.choices]
                space[parent.name] = tune.choice(
                    [b | {p.name: _domain(p) for p in children if p.is_active(b)} for b in branches]
                )
        steps = {"resource_attr": "steps", "min_resource": FIRST_RUNG, "max_resource": task.steps}
        self.search = BlendSearch(
            metric="loss",
            mode="min",
            space=space,
            num_samples=-1,
            seed=setting.seed,
            cost_attr="cost",
            **(steps if task.steps > 1 else {}),
        )

    def request(self) -> tuple[Any, Config, int] | None:
        name = next(self.names)
        if (asked := self.search.suggest(name)) is None:
            return None
        config = dict(asked)
        for value in asked.values():
            config |= value if isinstance(value, dict) else {}
        return (name, asked), config, round(asked.get("steps", 1))

    def answer(self, job: Any, step: int, loss: float) -> None:
        name, asked = job
        self.search.on_trial_complete(name, {"loss": loss, "cost": step, "config": asked})


def _domain(each: Parameter) -> Any:
    if each.choices:
        return tune.choice(list(each.choices))
    if each.whole:
        return (tune.lograndint if each.log else tune.randint)(each.low, each.high + 1)
    return (tune.loguniform if each.log else tune.uniform)(each.low, each.high)
