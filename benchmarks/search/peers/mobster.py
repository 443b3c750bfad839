"""Syne Tune 0.13's MOBSTER, which pauses and resumes."""

from typing import Any

from syne_tune.optimizer import baselines

from benchmarks.search.clock import Setting
from benchmarks.search.peers.syne_tune import SyneTune
from benchmarks.search.task import FIRST_RUNG


class MOBSTER(SyneTune):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.scheduler = baselines.MOBSTER(
            self.space,
            metric="loss",
            mode="min",
            resource_attr="step",
            type="promotion",
            max_t=self.steps,
            grace_period=FIRST_RUNG,
            random_seed=setting.seed,
            # Its docs advise refitting less often once a study has many observations.
            search_options={"debug_log": False, "opt_skip_init_length": 50, "opt_skip_period": 10},
        )

    def suggest(self) -> Any:
        return self.scheduler.suggest(len(self.trials))
