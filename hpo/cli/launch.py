"""`hpo launch` and `hpo worker`."""

import json
import os
import threading
from collections import Counter
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from hpo.cli import options, use_options
from hpo.cli.interrupts import interruptible
from hpo.cli.output import describe_images, next_step, say
from hpo.errors import InputError, StudyError
from hpo.reporting.words import count, progress

if TYPE_CHECKING:
    from hpo.runtime.pool import WorkerPool
    from hpo.storage.study_storage import StudyStorage


def launch(
    study: Annotated[
        str | None,
        Argument(
            help="A built-in study, a TOML file or FILE.py:FUNCTION. "
            "Default: omniglot, omniglot-gpu or images."
        ),
    ] = None,
    trials: Annotated[
        int | None, Option(min=1, help="The study's total; a larger number extends it.")
    ] = None,
    timeout: Annotated[
        str | None,
        Option(
            metavar="30m",
            help="End by then, leaving time for the finalists. "
            "A search of encoders waits up to two minutes for its first model.",
        ),
    ] = None,
    budget: Annotated[
        int | None,
        Option(min=1, help="The study's total of steps, beside or in place of --trials."),
    ] = None,
    trial_timeout: Annotated[
        str | None, Option(metavar="10m", help="Fail a trial that runs for longer.")
    ] = None,
    direction: Annotated[
        str | None, Option(help="For your own code: minimize (the default) or maximize.")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help="For your own code: its last step. Default: learnt.")
    ] = None,
    dashboard: Annotated[
        bool, Option("--dashboard", help="Serve the dashboard too, on this machine only.")
    ] = False,
    port: Annotated[int, Option(min=0, max=65535, help="For --dashboard; 0 takes any.")] = 8080,
    workers: options.Workers = None,
    threads: options.Threads = None,
    devices: options.Devices = None,
    seed: Annotated[
        int | None, Option(min=0, help="With one worker, fixes the whole study.")
    ] = None,
    settings: options.Settings = None,
    images: options.Images = None,
    labels: use_options.Labels = None,
    encoder: Annotated[
        str | None,
        Option(
            metavar="NAME", help="With --images: only this timm model, or none for the paper's."
        ),
    ] = None,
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
    from hpo.api import image_flags, with_flags
    from hpo.api.studies import Launch
    from hpo.study.overrides import parse_overrides

    seconds = options.parse_duration(timeout, "--timeout")
    if seconds == 0:
        raise InputError("--timeout 0 leaves no time: give a longer one, or leave it out.")
    flags = {
        "direction": direction,
        "steps": steps,
        "search.trials": trials,
        "search.budget": budget,
        "search.trial_timeout": options.parse_duration(trial_timeout, "--trial-timeout"),
        "search.seed": seed,
        **image_flags(images, labels, encoder),
    }
    request = Launch(
        study=study,
        overrides=with_flags(parse_overrides(settings or []), flags),
        runs=runs,
        name=name,
        timeout=seconds,
        workers=workers,
        threads=threads,
        devices=devices or [],
        data=data,
        images=images,
        earlier=earlier,
        ray=ray,
        gpus_per_worker=gpus_per_worker,
    )
    database = options.connect(storage, runs)
    name, learner = request.learner(database, say)
    describe_images(images, learner.spec.settings)
    with request.opened(database, name, learner) as (opened, pool):
        if dashboard:
            serving = _serve_dashboard(opened, port)
        else:
            where = options.place_flags(database, storage, runs, None)
            say(f"To watch, in another terminal: hpo dashboard{where}")
        where = options.place_flags(database, storage, runs, name)
        supervise(
            opened, pool, seconds, where, options.data_flags(opened.spec.settings, data, images)
        )
    if dashboard:
        with interruptible() as interrupt:
            say("The dashboard stays up until Ctrl-C.")
            while serving.is_alive() and not interrupt.wait(0.2):
                pass


def _serve_dashboard(study: "StudyStorage", port: int) -> threading.Thread:
    from hpo.reporting.dashboard import Dashboard

    password = os.environ.get("HPO_DASHBOARD_PASSWORD")
    server = Dashboard(study.database.url, "127.0.0.1", port, False, password)
    (serving := threading.Thread(target=server.serve, daemon=True)).start()
    say(f"Dashboard: {server.url}dashboard/studies/{study.study_id}")
    return serving


def worker(
    code: Annotated[
        str | None,
        Argument(help="For a study of your own code: its FILE.py:FUNCTION or its study file."),
    ] = None,
    workers: options.Workers = None,
    threads: options.Threads = None,
    devices: options.Devices = None,
    wait: Annotated[bool, Option("--wait", help="Wait for the study to be launched.")] = False,
    images: options.Images = None,
    name: options.Name = None,
    storage: options.Storage = None,
    runs: options.Runs = options.RUNS,
    data: options.Data = None,
) -> None:
    """Join a study from this machine, until it is done."""
    from hpo.api.studies import joined

    database = options.connect(storage, runs)
    with joined(
        database,
        code,
        name,
        newest=not storage,
        wait=wait,
        runs=runs,
        workers=workers,
        threads=threads,
        devices=devices or [],
        data=data,
        images=images,
    ) as (study, pool):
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
    from hpo.learners.custom.base import CustomLearner
    from hpo.reporting.export import Export
    from hpo.runtime.launching import changed_code, unused_keys
    from hpo.runtime.run_folder import RunFolder
    from hpo.runtime.supervisor import Supervisor
    from hpo.study.explanation import why

    state, metric = study.state(), study.spec.metric
    devices = Counter((each.device, each.threads) for each in pool.resources)
    say(
        f"Study {study.name} in {study.database.url}: {progress(state, metric)} done; "
        + ", ".join(
            f"{count(number, 'worker')} on {device}" + f" ({threads} threads)" * (threads > 1)
            for (device, threads), number in devices.items()
        )
    )
    if isinstance(pool.learner, CustomLearner):
        logs = RunFolder(pool.runs, study).path / "logs"
        say(f"Running {pool.learner.label} (code {pool.fingerprint()}), with its output in {logs}")
    if notice := changed_code(study, pool):
        say(f"Warning: {notice}")
    with interruptible() as interrupt, showing(metric) as watch:
        ending = Supervisor(study, pool, interrupt).run(timeout, watch)
    if ending == "interrupted":
        say("Interrupted. Running trials were handed back; the same command resumes.")
        raise Exit(interrupt.status)
    state = study.state()
    print(f"{study.name}: {progress(state, metric)} done.")
    if ending != "done":
        cause = "The time is up" if ending == "timeout" else "Stopped by `hpo stop`"
        say(f"{cause}; `hpo launch` resumes the study.")
    for key in unused_keys(study.spec, state):
        say(f"Warning: the study file names {key!r}, which no trial has asked for.")
    if state.winner:
        print(state.winner.sentence(study.spec))
        if reason := why(study.spec, state):
            say(reason)
        if study.spec.runs_user_code:
            print("Parameters:", json.dumps(state.winner.params, ensure_ascii=False))
        model = []
        if pool.learner.saves_models:
            export = Export(study, pool.learner)
            if missing := export.missing_weights(export.trial(), pool.runs):
                say(f"Warning: {missing}")
            else:
                model = [f"hpo export{where}{data_flags} --model model"]
        next_step(f"hpo export{where} -o best.toml", *model, f"hpo report{where}")
    elif ending == "done":
        fix = (
            "each failed, or was pruned before it reported"
            if study.spec.runs_user_code
            else "lower the learning rates in the space"
        )
        raise StudyError(f"No trial ended with a value: {fix}.")
