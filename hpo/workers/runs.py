"""A study's folder under `--runs`: a log for each trial, and the checkpoints still of use."""

import re
import shutil
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from hpo.search.agenda import Agenda
from hpo.search.finalists import finalists
from hpo.search.ladder import ranked
from hpo.search.trial import Trial
from hpo.storage.record import Definition

ABANDONED_SECONDS = 3600


class RunFolder:
    def __init__(self, runs: Path, name: str, definition: Definition) -> None:
        self.definition = definition
        slug = re.sub(r"[^\w-]+", "_", name)[:40]
        self.path = runs / f"{slug}-{definition.uid[:8]}"

    def checkpoint(self, trial: Trial) -> Path:
        config = self.definition.study.trial_config(trial.params, trial.seed)
        digest = config.digest(self.definition.fingerprint)
        return self.path / "checkpoints" / f"{trial.label}.{digest}.safetensors"

    def log(self, trial: Trial, message: str) -> None:
        """The results are in the database, so a log that cannot be written is no reason to stop."""
        kind = "trial" if trial.rerun is None else "finalist"
        with suppress(OSError):
            (self.path / "logs").mkdir(parents=True, exist_ok=True)
            with (self.path / "logs" / f"{kind}-{trial.number}.log").open(
                "a", encoding="utf-8"
            ) as log:
                log.write(f"{datetime.now():%F %T} {message}\n")

    def prune(self, agenda: Agenda) -> None:
        """Delete the checkpoints of finished trials that can no longer be the winner."""
        contenders = (
            finalists(agenda.study, agenda.trials) + ranked(agenda.study, agenda.trials)[:1]
        )
        keep = {trial.ordinal for trial in contenders}
        rows = [*agenda.trials, *agenda.reruns]
        spent = {trial.label for trial in rows if trial.finished and trial.ordinal not in keep}
        with suppress(OSError):
            for file in list((self.path / "checkpoints").iterdir()):
                if file.name.partition(".")[0] in spent:
                    file.unlink(missing_ok=True)
                elif file.is_dir() and time.time() - file.stat().st_mtime > ABANDONED_SECONDS:
                    shutil.rmtree(file)  # the draft of a worker that was killed while writing

    def delete(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
