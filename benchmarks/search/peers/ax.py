"""Ax, with its default strategy. It is run only where there are no steps."""

import logging
from collections.abc import Hashable

from ax.api.client import Client
from ax.api.configs import ChoiceParameterConfig, RangeParameterConfig

from benchmarks.search.clock import Setting
from benchmarks.search.task import Config


class Ax:
    def __init__(self, setting: Setting) -> None:
        logging.disable(logging.WARNING)
        self.client = Client(random_seed=setting.seed)
        self.client.configure_experiment(
            parameters=[
                ChoiceParameterConfig(each.name, list(each.choices), "str", is_ordered=False)
                if each.choices
                else RangeParameterConfig(
                    each.name,
                    (each.low, each.high),
                    "int" if each.whole else "float",
                    scaling="log" if each.log else "linear",
                )
                for each in setting.task.parameters
            ]
        )
        self.client.configure_optimization(objective="-loss")
        self.client.configure_generation_strategy(initialize_with_center=False)

    def ask(self) -> tuple[Hashable, Config] | None:
        ((trial, config),) = self.client.get_next_trials(1).items()
        return trial, dict(config)

    def tell(self, trial: Hashable, step: int, loss: float) -> bool:
        self.client.complete_trial(trial, {"loss": loss})
        return False
