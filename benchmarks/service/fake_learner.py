"""A learner that only sleeps, and knows nothing of any network.

It maximises a negative value that follows from the parameters, so any result can be checked.
"""

import os
import random
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hpo.files.atomic import atomic
from hpo.learners.base import Job, Learner
from hpo.study.metric import Metric
from hpo.study.space import Choice, Dimension, Params, Range, Space
from hpo.study.spec import Search, StudySpec
from hpo.study.trial import Report, Trial


def fake_spec(steps: int = 16, dimensions: int = 27, **search: Any) -> StudySpec:
    space: dict[str, Dimension] = {
        "kind": Choice(choices=["a", "b", "c"]),
        "width": Range(low=32, high=128, step=16),
        **{f"x{n}": Range(low=0.0, high=1.0, spread=0.2) for n in range(dimensions - 2)},
    }
    return StudySpec(
        learner="fake",
        metric=Metric(name="log likelihood", direction="maximize"),
        search=Search.model_validate({"rungs": [1, 4]} | search),
        steps=steps,
        space=Space(dimensions=space),
        baseline={key: each.value(0.5) for key, each in space.items()},
    )


def true_value(params: Params, seed: int, step: int) -> float:
    """About −10 to −90, and highest where `x0` is 0.8."""
    luck = random.Random(seed).random()
    return -10 - 30 * abs(float(str(params["x0"] or 0)) - 0.8) - 3 * luck - 50 / step


def reported_steps(last: int) -> list[int]:
    return [step for step in range(1, last + 1) if step < 3 or step % 4 == 0 or step == last]


@dataclass(frozen=True)
class Behaviour:
    step_seconds: float = 0.0
    deadly_seed: int | None = None
    """The trial with this seed kills its worker."""
    raises: bool = False
    """Every trial raises."""
    broken_device: str | None = None
    hang: Path | None = None
    """Whichever trial finds this file deletes it, and hangs."""

    def take_step(self) -> None:
        with suppress(FileNotFoundError):
            if self.hang:
                self.hang.unlink()
                threading.Event().wait()
        time.sleep(self.step_seconds)


@dataclass
class FakeRun:
    behaviour: Behaviour
    job: Job
    steps: int
    done: int
    can_save: bool = True
    can_resume: bool = True
    environment: dict[str, str | int] = field(default_factory=dict)

    def reports(self, pause: Callable[[], bool]) -> Iterator[Report]:
        self.environment["resumed_at"] = self.done
        if self.done:
            self.job.log(f"resumed at step {self.done}")
        if self.job.seed == self.behaviour.deadly_seed:
            os.kill(os.getpid(), signal.SIGKILL)
        if self.job.resources.device == self.behaviour.broken_device:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        if self.behaviour.raises:
            raise ValueError("the learner is broken")
        for step in range(1, self.steps + 1):
            if step > self.done:
                if pause():
                    return
                self.behaviour.take_step()
                self.done = step
            if step in reported_steps(self.steps):
                value = true_value(self.job.params, self.job.seed, step)
                yield Report(step, value, stop="budget" if step == self.steps else None)

    def save(self) -> None:
        with atomic(self.job.checkpoint) as draft:
            draft.write_text(str(self.done))


class FakeLearner(Learner):
    saves_models = True

    def __init__(self, spec: StudySpec, behaviour: Behaviour | None = None) -> None:
        super().__init__(spec)
        self.behaviour = behaviour or Behaviour()

    def start(self, job: Job) -> FakeRun:
        return FakeRun(self.behaviour, job, self.spec.steps or 1, _saved_step(job.checkpoint))

    def save_model(self, trial: Trial, checkpoint: Path, folder: Path, device: str | None) -> bool:
        if usable := _saved_step(checkpoint) == trial.step:
            folder.mkdir()
            (folder / "weights").write_bytes(checkpoint.read_bytes())
        return usable


def _saved_step(checkpoint: Path) -> int:
    try:
        return int(checkpoint.read_text())
    except FileNotFoundError:
        return 0
