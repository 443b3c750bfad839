"""What a launcher's workers have met on their machines, each told to the user once."""

import logging
from pathlib import Path

from hpo.learners.disk import free_bytes
from hpo.runtime.threads import BUSY
from hpo.study.state import StudyState

# Keys of a trial's `environment`.
UNSAVED = "unsaved"
"""Why its latest checkpoint could not be written."""
CORES = "cores"
"""It is "busy" if the trial had fewer threads than its share."""
VARIED = "threads_varied"

LOW_DISK = 200 * 10**6

LOG = logging.getLogger("hpo")


class Notices:
    def __init__(self, launch: str, runs: Path) -> None:
        """They are of the workers whose ids start with `launch`."""
        self.launch, self.runs, self._told = launch, runs, set[str]()

    def check_disk(self) -> None:
        if (free := free_bytes(self.runs)) < LOW_DISK:
            self._tell(
                "disk",
                f"{self.runs} has only {free / 1e6:.0f} MB free for checkpoints: make room, "
                "or give --runs another folder.",
            )

    def check_trials(self, state: StudyState) -> None:
        for trial in state.rows:
            if not (trial.worker or "").startswith(self.launch):
                continue
            if reason := trial.environment.get(UNSAVED):
                self._tell(
                    UNSAVED,
                    f"A checkpoint could not be written in {self.runs} ({reason}). Results are "
                    "still stored, but trials cannot resume or keep weights until that is mended.",
                )
            if CORES in trial.environment:
                self._tell(CORES, BUSY)

    def _tell(self, subject: str, message: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            LOG.warning(message)
