"""What a launcher's workers have met on their machines."""

from collections.abc import Iterator
from pathlib import Path

from hpo.files.disk import free_bytes
from hpo.runtime.machine.threads import BUSY
from hpo.study.state import StudyState

# Keys of a trial's `environment`.
UNSAVED = "unsaved"
"""Why its latest checkpoint could not be written."""
CORES = "cores"
"""It is "busy" if the trial had fewer threads than its share."""
VARIED = "threads_varied"

LOW_DISK = 200 * 10**6


def notices(state: StudyState, launch: str, runs: Path) -> Iterator[tuple[str, str]]:
    """Each subject with its message, for the workers whose ids start with `launch`."""
    if (free := free_bytes(runs)) < LOW_DISK:
        room = f"{runs} has only {free / 1e6:.0f} MB free for checkpoints"
        yield "disk", f"{room}: make room, or give --runs another folder."
    for trial in (each for each in state.rows if (each.worker or "").startswith(launch)):
        if reason := trial.environment.get(UNSAVED):
            cause = f"A checkpoint could not be written in {runs} ({reason})."
            effect = "trials cannot resume or keep weights until that is mended"
            yield UNSAVED, f"{cause} Results are still stored, but {effect}."
        if CORES in trial.environment:
            yield CORES, BUSY
