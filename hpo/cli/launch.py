"""`hpo launch` and `hpo worker`."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from hpo.cli import options
from hpo.cli.interrupts import interruptible
from hpo.cli.output import count, describe_images, next_step, say
from hpo.errors import StudyError
from oneshot.errors import InputError, MissingDataError

if TYPE_CHECKING:
    from hpo.launching import Crew
    from hpo.storage.ledger import Ledger


def launch(
    study: Annotated[
        str | None,
        Argument(
            help="A built-in study or a TOML file. Default: omniglot, omniglot-gpu or images."
        ),
    ] = None,
    trials: Annotated[
        int | None, Option(min=1, help="The study's total; a larger number extends it.")
    ] = None,
    timeout: Annotated[
        str | None, Option(metavar="30m", help="End by then, leaving time for the finalists.")
    ] = None,
    workers: options.Workers = None,
    devices: options.Devices = None,
    seed: Annotated[
        int | None, Option(min=0, help="With one worker, fixes the whole study.")
    ] = None,
    settings: options.Settings = None,
    images: options.Images = None,
    earlier: Annotated[
        str | None,
        Option("--from", metavar="STUDY", help="Start from the best configs of a stored study."),
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the workers on this Ray cluster.")
    ] = None,
    gpus_per_worker: Annotated[
        float | None, Option(min=0, help="With --ray: 1, a fraction such as 0.25, or 0.")
    ] = None,
    name: options.Name = None,
    storage: options.Storage = None,
    runs: options.Runs = options.RUNS,
    data: options.Data = None,
) -> None:
    """Search for the best config. The same command again resumes."""
    from hpo import launching
    from hpo.storage.catalogue import open_study
    from hpo.study_file import load_study, parse_overrides

    seconds = options.parse_duration(timeout, "--timeout")
    if seconds == 0:
        raise InputError("--timeout 0 leaves no time: give a longer one, or leave it out.")
    if (ray and devices) or (not ray and gpus_per_worker is not None):
        raise InputError("--device is for this machine and --gpus-per-worker for --ray: drop one.")
    if study is None:
        own = "images", "--images was given"
        study, reason = own if images else launching.default_study(devices or [])
        say(f"Using the built-in study {study}, because {reason}.")
    flags = {"search.trials": trials, "search.seed": seed}
    overrides = parse_overrides(settings or []) | {k: v for k, v in flags.items() if v is not None}
    definition = load_study(study, overrides, images)
    database = options.connect(storage, runs)
    starts = launching.earlier_configs(open_study(database, earlier)) if earlier else []
    path = launching.data_path(definition.config, data, images)
    crew = launching.local_crew(definition, path, runs, workers, devices or [])
    describe_images(images, definition.config)
    with ExitStack() as stack:
        if ray:
            crew = stack.enter_context(
                launching.ray_crew(ray, database, crew, workers, gpus_per_worker)
            )
        try:
            ledger = launching.open_for_launch(
                database, name or Path(study).stem, definition, crew, trials, starts
            )
        except MissingDataError as error:
            raise MissingDataError(
                f"{error} Or try `hpo launch demo`, which needs no data."
            ) from None
        where = options.place_flags(database, storage, runs, None)
        say(f"To watch, in another terminal: hpo dashboard{where}")
        supervise(ledger, crew, seconds, options.place_flags(database, storage, runs, ledger.name))


def worker(
    workers: options.Workers = None,
    devices: options.Devices = None,
    wait: Annotated[bool, Option("--wait", help="Wait for the study to be launched.")] = False,
    images: options.Images = None,
    name: options.Name = None,
    storage: options.Storage = None,
    runs: options.Runs = options.RUNS,
    data: options.Data = None,
) -> None:
    """Join a study from this machine, until it is done."""
    import time

    from hpo import launching
    from hpo.storage.catalogue import study_names
    from hpo.workers.loop import check_same_problem

    database = options.connect(storage, runs)
    while wait and not any(name in (None, each) for each in study_names(database)):
        time.sleep(1)
    database.close()
    ledger = options.find_study(storage, runs, name)
    path = launching.data_path(ledger.study.config, data, images)
    crew = launching.local_crew(ledger.study, path, runs, workers, devices or [])
    check_same_problem(ledger.name, ledger.definition, crew.fingerprint(ledger.study))
    supervise(ledger, crew, None, options.place_flags(database, storage, runs, ledger.name))


def supervise(ledger: "Ledger", crew: "Crew", timeout: float | None, where: str) -> None:
    from hpo.cli.progress import showing
    from hpo.launching import run_crew

    agenda = ledger.agenda()
    seats = Counter(seat.device for seat in crew.seats)
    say(
        f"Study {ledger.name} in {ledger.database.address}: {len(agenda.finished)} of "
        f"{count(agenda.target, 'trial')} done; "
        + ", ".join(f"{count(number, 'worker')} on {device}" for device, number in seats.items())
    )
    with interruptible() as interrupt, showing() as watch:
        ending = run_crew(ledger, crew, timeout, watch, interrupt)
    if ending == "interrupted":
        say("Interrupted. Running trials were handed back; the same command resumes.")
        raise Exit(interrupt.status)
    agenda = ledger.agenda()
    print(f"{ledger.name}: {len(agenda.finished)} of {count(agenda.target, 'trial')} done.")
    if ending != "done":
        cause = "The time is up" if ending == "timeout" else "Stopped by `hpo stop`"
        say(f"{cause}; `hpo launch` resumes the study.")
    if agenda.winner:
        print(agenda.winner.sentence())
        flags = options.data_flags(ledger.study.config.data.source, crew.data, crew.data)
        next_step(
            f"hpo export{where} -o best.toml",
            f"hpo export{where}{flags} --model model",
            f"hpo report{where}",
        )
    elif ending == "done":
        raise StudyError("Every trial diverged or failed: lower the learning rates in the space.")
