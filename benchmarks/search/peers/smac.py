"""SMAC3: its multi-fidelity facade, or where there are no steps its hyperparameter facade."""

import math
import tempfile
from pathlib import Path
from typing import Any

from ConfigSpace import Categorical, ConfigurationSpace, Float, InCondition, Integer
from smac import HyperparameterOptimizationFacade, MultiFidelityFacade, Scenario
from smac.runhistory import TrialValue

from benchmarks.search.clock import Setting
from benchmarks.search.peers.rungs import AskedLengths
from benchmarks.search.task import FIRST_RUNG, Config

TRIALS_A_TRAINING = 5  # about what its Hyperband makes of one; it sizes the initial design by this


class SMAC(AskedLengths):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        task, space = setting.task, ConfigurationSpace(seed=setting.seed)
        for each in task.parameters:
            kind = Integer if each.whole else Float
            if each.choices:
                space.add(Categorical(each.name, each.choices))
            else:
                space.add(kind(each.name, (each.low, each.high), log=each.log))
            if each.when:
                space.add(InCondition(space[each.name], space[each.when[0]], list(each.when[1])))
        stepped, self.folder = task.steps > 1, tempfile.TemporaryDirectory()
        scenario = Scenario(
            space,
            output_directory=Path(self.folder.name),
            deterministic=True,  # one seed a config, as every method has
            n_trials=math.ceil(setting.budget / task.steps) * (TRIALS_A_TRAINING if stepped else 1),
            seed=setting.seed,
            **({"min_budget": FIRST_RUNG, "max_budget": task.steps} if stepped else {}),
        )
        facade = MultiFidelityFacade if stepped else HyperparameterOptimizationFacade
        self.smac = facade(scenario, None, logging_level=40, overwrite=True)

    def request(self) -> tuple[Any, Config, int] | None:
        info = self.smac.ask()
        return info, dict(info.config), round(info.budget or 1)

    def answer(self, job: Any, step: int, loss: float) -> None:
        self.smac.tell(job, TrialValue(cost=loss), save=False)
