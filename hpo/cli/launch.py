"""`hpo launch` and `hpo worker`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from hpo.cli import options
from hpo.cli.interrupts import interruptible
from hpo.cli.output import count, describe_images, next_step, say
from hpo.errors import InputError, StudyError

if TYPE_CHECKING:
    from hpo.runtime.pool import WorkerPool
    from hpo.storage.study_storage import StudyStorage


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
    from hpo import api
    from hpo.study.overrides import parse_overrides

    seconds, devices = options.parse_duration(timeout, "--timeout"), devices or []
    if seconds == 0:
        raise InputError("--timeout 0 leaves no time: give a longer one, or leave it out.")
    flags = {"search.trials": trials, "search.seed": seed}
    overrides = api.with_flags(parse_overrides(settings or []), flags)
    database = options.connect(storage, runs)
    name, learner = api.requested(database, study, name, overrides, devices, data, images, say)
    describe_images(images, learner.spec.settings)
    with api.launching(
        database, name, learner, overrides, runs, workers, devices, earlier, ray, gpus_per_worker
    ) as (opened, pool):
        where = options.place_flags(database, storage, runs, None)
        say(f"To watch, in another terminal: hpo dashboard{where}")
        where = options.place_flags(database, storage, runs, name)
        supervise(
            opened, pool, seconds, where, options.data_flags(opened.spec.settings, data, images)
        )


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

    from hpo.api import learner_of
    from hpo.runtime.launching import worker_pool
    from hpo.runtime.worker import check_same_problem
    from hpo.storage.registry import open_study, study_names

    database = options.connect(storage, runs)
    while wait and not any(name in (None, each) for each in study_names(database)):
        time.sleep(1)
    study = open_study(database, name, newest=not storage)
    learner = learner_of(study.spec, data, images)
    with worker_pool(learner, database.url, runs, workers, devices or []) as pool:
        check_same_problem(study, learner, pool.fingerprint())
        where = options.place_flags(database, storage, runs, study.name)
        supervise(study, pool, None, where, options.data_flags(study.spec.settings, data, images))


def supervise(
    study: "StudyStorage",
    pool: "WorkerPool",
    timeout: float | None = None,
    where: str = "",
    data_flags: str = "",
) -> None:
    from hpo.cli.progress import showing
    from hpo.runtime.supervisor import Supervisor

    state, metric = study.state(), study.spec.metric
    devices = Counter(each.device for each in pool.resources)
    say(
        f"Study {study.name} in {study.database.url}: {len(state.finished)} of "
        f"{count(state.target, 'trial')} done; "
        + ", ".join(f"{count(number, 'worker')} on {device}" for device, number in devices.items())
    )
    with interruptible() as interrupt, showing(metric) as watch:
        ending = Supervisor(study, pool, interrupt).run(timeout, watch)
    if ending == "interrupted":
        say("Interrupted. Running trials were handed back; the same command resumes.")
        raise Exit(interrupt.status)
    state = study.state()
    print(f"{study.name}: {len(state.finished)} of {count(state.target, 'trial')} done.")
    if ending != "done":
        cause = "The time is up" if ending == "timeout" else "Stopped by `hpo stop`"
        say(f"{cause}; `hpo launch` resumes the study.")
    if state.winner:
        print(state.winner.sentence(metric))
        model = [f"hpo export{where}{data_flags} --model model"] * (study.spec.learner == "siamese")
        next_step(f"hpo export{where} -o best.toml", *model, f"hpo report{where}")
    elif ending == "done":
        raise StudyError("Every trial diverged or failed: lower the learning rates in the space.")
