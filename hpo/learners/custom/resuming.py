"""Going on from a checkpoint that a user's code has saved."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress

from hpo.errors import StudyError
from hpo.learners.base import Job, TrialError
from hpo.study.trial import Annotation, Environment, Report


class ResumingRun(ABC):
    """A run that trusts a checkpoint only once the code has gone on from it.

    Code that fails on resuming may have a damaged checkpoint. Code that ends with no new step has
    resumed into an empty loop, and its value means nothing. Either starts again. Its checkpoint is
    set aside until the new start reports, since the fault may be neither's.
    """

    def __init__(self, job: Job) -> None:
        self.job, self.aside = job, job.checkpoint.with_name(f"{job.checkpoint.name}.aside")
        self.environment: Environment = {"device": job.resources.device}
        self.environment |= {"threads": job.resources.threads} if job.resources.threads else {}
        self._put_back()

    def reports(self, pause: Callable[[], bool]) -> Iterator[Report | Annotation]:
        if (step := self._saved_step()) is None:
            yield from self._attempt(pause)
            return
        self.job.log(f"resumed at step {step}")
        if (error := (yield from self._until_past(step, pause))) is None:
            return
        self.job.log(f"it starts again, since on resuming {error}\n{error.traceback}")
        self.abandon()
        with suppress(FileNotFoundError):
            self.job.checkpoint.rename(self.aside)
        if error := (yield from self._until_past(None, pause)):
            self.abandon()
            self._put_back()
            raise StudyError(
                f"Trial {self.job.number} has trained before, but now {error}, with its checkpoint "
                "or without, so it was handed back: put that right, or to let the trial fail, "
                f"delete {self.job.checkpoint}.\n{error.traceback}".rstrip()
            )

    @abstractmethod
    def _saved_step(self) -> int | None: ...

    @abstractmethod
    def _attempt(self, pause: Callable[[], bool]) -> Iterator[Report | Annotation]:
        """Run the code once, from the checkpoint if there is one."""

    @abstractmethod
    def abandon(self) -> None:
        """End whatever is left of the last attempt."""

    def _until_past(
        self, step: int | None, pause: Callable[[], bool]
    ) -> Generator[Report | Annotation, None, TrialError | None]:
        """An attempt. It returns its error if that came before any report past `step`."""
        passed = False
        try:
            for event in self._attempt(pause):
                if isinstance(event, Report) and not passed:
                    if passed := step is None or (event.step or 0) > step:
                        shutil.rmtree(self.aside, ignore_errors=True)
                    elif event.stop == "budget":
                        return TrialError("error", "it ended with no new step")
                yield event
        except TrialError as error:
            if passed or error.stop != "error":
                raise
            return error
        return None

    def _put_back(self) -> None:
        if self.aside.exists():
            shutil.rmtree(self.job.checkpoint, ignore_errors=True)
            self.aside.rename(self.job.checkpoint)
