"""Where a command finds its study, and how the commands that it suggests find it again."""

import os
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hpo.cli.options import RUNS

if TYPE_CHECKING:
    from hpo.reporting.dashboard.server import Dashboard
    from hpo.reporting.summary import Summary
    from hpo.storage.database import Database
    from hpo.storage.study_storage import StudyStorage


@dataclass
class Location:
    storage: str | None
    runs: Path
    name: str | None = None

    @cached_property
    def database(self) -> "Database":
        from hpo.storage.database import connect

        return connect(self.storage, self.runs)

    @cached_property
    def study(self) -> "StudyStorage":
        from hpo.storage.registry import open_study

        return open_study(self.database, self.name, newest=not self.storage)

    @property
    def database_flags(self) -> str:
        """The flags that lead to the database, after a space. They never hold the password."""
        flags = []
        if self.storage and self.storage != os.environ.get("HPO_STORAGE"):
            flags += ["--storage", str(self.database.url)]
        if self.runs != Path(os.environ.get("HPO_RUNS") or RUNS):
            flags += ["--runs", str(self.runs)]
        return f" {shlex.join(flags)}" if flags else ""

    @property
    def flags(self) -> str:
        """The flags that lead to the study, after a space."""
        return f" --name {shlex.quote(self.study.name)}{self.database_flags}"

    def summary(self) -> "Summary":
        from hpo.reporting.summary import Summary

        return Summary(self.study, self.flags)

    def dashboard(self, host: str, port: int, edits: bool = False) -> "Dashboard":
        from hpo.api.studies import learner_of
        from hpo.reporting.dashboard.server import Dashboard

        url, password = self.database.url, os.environ.get("HPO_DASHBOARD_PASSWORD")
        return Dashboard(
            url, host, port, edits, password, learner_of, self.database_flags, self.name
        )
