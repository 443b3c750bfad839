"""Creating or resuming a study, and putting workers on it."""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from hpo.search.agenda import Agenda
from hpo.search.ladder import ranked
from hpo.search.sampler import starts_from
from hpo.space import Params
from hpo.storage.catalogue import check_name, create_study, study_names
from hpo.storage.database import Database
from hpo.storage.ledger import Ledger
from hpo.storage.record import Control, Definition, versions
from hpo.study import Study
from hpo.workers.crew import Hand, LocalHand
from hpo.workers.learner import Hire, Seat
from hpo.workers.loop import check_same_problem
from hpo.workers.orders import Orders, Post, Timing
from hpo.workers.placement import seats_here
from hpo.workers.supervisor import Ending, Progress, Supervisor
from oneshot.config import REVISION, Config
from oneshot.errors import InputError


@dataclass(frozen=True)
class Crew:
    """The workers that one launcher keeps going, and what they work with."""

    seats: Sequence[Seat]
    data: Path | None
    runs: Path
    hire: Hire
    start: Callable[[Orders, Post], Hand] = LocalHand
    timing: Timing = field(default_factory=Timing)

    def fingerprint(self, study: Study) -> str:
        """Also fetches and decodes the data, once, before any worker needs it."""
        seat = self.seats[0] if self.start is LocalHand else Seat("cpu", 1)
        return self.hire(seat, self.data).fingerprint(study.most_demanding)


def local_crew(
    study: Study, data: Path | None, runs: Path, workers: int | None, devices: Sequence[str]
) -> Crew:
    from hpo.workers.torch_learner import TorchLearner

    return Crew(seats_here(study, devices, workers), data, runs.resolve(), TorchLearner)


@contextmanager
def ray_crew(
    address: str, database: Database, like: Crew, workers: int | None, gpus: float | None
) -> Iterator[Crew]:
    """The same work as `like` would do, on a cluster whose machines have the data at that path."""
    from hpo.workers.ray_crew import Cluster, connected

    with connected(address):
        cluster = Cluster(database.address, workers, gpus)
        data = like.data and like.data.resolve()
        yield Crew(cluster.seats, data, like.runs, like.hire, cluster.start, like.timing)


def default_study(devices: Sequence[str]) -> tuple[str, str]:
    """The built-in study for this machine, and the reason."""
    from oneshot.devices import HOST, gpu_names

    if gpu_names() and set(devices) != {HOST}:
        return "omniglot-gpu", "there is a CUDA device"
    return "omniglot", "the trials run on the CPU"


def data_path(config: Config, data: Path | None, images: Path | None) -> Path | None:
    """Which of `--data` and `--images` holds the config's data."""
    if images and config.data.source != "images":
        raise InputError(f"This study is on {config.data.source}: leave out --images.")
    return images if config.data.source == "images" else data


def earlier_configs(ledger: Ledger) -> list[Params]:
    """A study's configs as flat values, the winner first and then the others by standing."""
    agenda = ledger.agenda()
    winner = [agenda.winner.params] if agenda.winner else []
    best = winner + [trial.params for trial in ranked(ledger.study, agenda.trials)[:50]]
    return [ledger.study.retraining(params, 0).flat() for params in best]


def open_for_launch(
    database: Database,
    name: str,
    study: Study,
    crew: Crew,
    trials: int | None = None,
    earlier: Sequence[Params] = (),
) -> Ledger:
    """Create the study, or check that the stored one is the same search, and set its target."""
    check_name(name)
    existed = name in study_names(database)
    fingerprint = crew.fingerprint(study)
    definition = Definition(
        uid=uuid.uuid4().hex,
        study=study,
        fingerprint=fingerprint,
        revision=REVISION,
        starts=starts_from(study, earlier),
        versions=versions(),
    )
    ledger = create_study(database, name, definition)
    if differences := ledger.study.differences(study):
        listed = [
            f"{key} is {old!r} there, {new!r} here" for key, (old, new) in differences.items()
        ]
        more = f", and {len(listed) - 3} more" if len(listed) > 3 else ""
        raise InputError(
            f"Study {name!r} already exists with other settings ({'; '.join(listed[:3])}{more}): "
            "use the same ones to resume it, or another --name."
        )
    check_same_problem(name, ledger.definition, fingerprint)
    if trials is None and (not existed or study.search.trials != ledger.study.search.trials):
        trials = study.search.trials

    def reopen(control: Control, agenda: Agenda) -> Control:
        target = max(trials or control.target, agenda.begun)
        return control.model_copy(update={"target": target, "closed": False})

    ledger.steer(reopen)
    return ledger


def run_crew(
    ledger: Ledger,
    crew: Crew,
    timeout: float | None = None,
    watch: Callable[[Progress], None] = lambda _: None,
    interrupt: threading.Event | None = None,
) -> Ending:
    ledger.database.patience = crew.timing.outage
    ledger.agenda()
    address, stops = ledger.database.address, ledger.control.stops
    orders = Orders(address, ledger.name, crew.data, crew.runs, stops, crew.timing, crew.hire)
    supervisor = Supervisor(ledger, orders, crew.seats, crew.start, interrupt or threading.Event())
    return supervisor.run(timeout, watch)
