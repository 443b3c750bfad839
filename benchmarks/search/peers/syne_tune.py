"""What Syne Tune's schedulers have in common, in 0.13 and 0.16."""

from collections.abc import Hashable
from datetime import datetime
from typing import Any

from syne_tune import config_space
from syne_tune.backend.trial_status import Trial

from benchmarks.search.clock import Setting
from benchmarks.search.task import Config, Parameter


class SyneTune:
    scheduler: Any

    def __init__(self, setting: Setting) -> None:
        self.steps, self.trials = setting.task.steps, dict[Hashable, Any]()
        self.space = {each.name: _domain(each) for each in setting.task.parameters}

    def suggest(self) -> Any:
        return self.scheduler.suggest()

    def ask(self) -> tuple[Hashable, Config] | None:
        suggestion = self.suggest()
        if not suggestion.spawn_new_trial_id:
            number = suggestion.checkpoint_trial_id
            return number, self.trials[number].config
        number = len(self.trials)
        self.trials[number] = Trial(number, suggestion.config, datetime.now())
        self.scheduler.on_trial_add(self.trials[number])
        return number, suggestion.config

    def tell(self, trial: Hashable, step: int, loss: float) -> bool:
        running, result = self.trials[trial], {"loss": loss, "step": step}
        decision = self.scheduler.on_trial_result(running, result)
        if step == self.steps:
            self.scheduler.on_trial_complete(running, result)
        elif decision != "CONTINUE":
            self.scheduler.on_trial_remove(running)
        return bool(decision == "CONTINUE")


def _domain(each: Parameter) -> Any:
    if each.choices:
        return config_space.choice(list(each.choices))
    if each.whole:
        return (config_space.lograndint if each.log else config_space.randint)(each.low, each.high)
    return (config_space.loguniform if each.log else config_space.uniform)(each.low, each.high)
