"""Syne Tune 0.16's conformal quantile regression, with ASHA where there are steps."""

import numpy as np
from syne_tune.optimizer import baselines

from benchmarks.search.clock import Setting
from benchmarks.search.peers.syne_tune import SyneTune
from benchmarks.search.task import FIRST_RUNG


class CQR(SyneTune):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        np.random.seed(setting.seed)
        if self.steps == 1:
            self.scheduler = baselines.CQR(self.space, "loss", random_seed=setting.seed)
        else:
            self.scheduler = baselines.ASHACQR(
                self.space,
                "loss",
                "step",
                self.steps,
                random_seed=setting.seed,
                grace_period=FIRST_RUNG,
            )
