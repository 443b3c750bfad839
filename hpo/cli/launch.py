"""`hpo launch` and `hpo worker`."""

import json
import threading
from collections import Counter
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from hpo.cli import options
from hpo.cli.interrupts import interruptible
from hpo.cli.location import Location
from hpo.cli.output import describe_images, next_step, say
from hpo.errors import StudyError
from hpo.reporting.words import count, opening, progress

if TYPE_CHECKING:
    from hpo.runtime.launcher.pool import WorkerPool


def launch(
    study: Annotated[
        str | None,
        Argument(
            help="A built-in study, a TOML file or FILE.py:FUNCTION. "
            "Default: omniglot, omniglot-gpu or images."
        ),
    ] = None,
    arguments: options.Arguments = None,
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
        list[str] | None,
        Option(help="For your own code: minimize (the default) or maximize, for each objective."),
    ] = None,
    metric: Annotated[
        list[str] | None, Option(help="For your own code: the name of each objective.")
    ] = None,
    also: Annotated[
        list[str] | None,
        Option(help="For the network, a further objective: macs, weights or latency."),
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
    labels: options.Labels = None,
    encoder: Annotated[
        str | None,
        Option(
            metavar="NAME", help="With --images: only this timm model, or none for the paper's."
        ),
    ] = None,
    same_classes: Annotated[
        bool, Option("--same-classes", help="With --images: tune for other days of these classes.")
    ] = False,
    earlier: Annotated[
        list[str] | None,
        Option("--from", metavar="STUDY", help="Learn from a stored study, ours or Optuna's."),
    ] = None,
    from_storage: Annotated[
        str | None, Option(metavar="URL", help="The database of those, if it is another.")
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
    from hpo.api.arguments import overrides_of
    from hpo.api.earlier import Sources
    from hpo.api.studies import Launch
    from hpo.runtime.machine.placement import Placement
    from hpo.study.overrides import parse_overrides

    flags: dict[str, object] = {"trials": trials, "budget": budget, "trial_timeout": trial_timeout}
    flags |= {"seed": seed, "direction": direction, "metric": metric, "also": also, "steps": steps}
    flags |= {"images": images, "labels": labels, "encoder": encoder}
    flags |= {"same_classes": same_classes or None}
    overrides = overrides_of(parse_overrides(settings or []), **flags)
    placement = Placement(workers, threads, devices or [], ray, gpus_per_worker)
    request = Launch(
        study,
        overrides,
        placement,
        runs,
        name,
        data,
        images,
        Sources.of(earlier, from_storage),
        timeout,
        options.script_arguments(arguments),
    )
    at = Location(storage, runs)
    name, learner = request.learner(at.database, say)
    describe_images(images, learner.spec.settings)
    with request.pool(at.database, learner) as pool:
        at.study = request.open(at.database, name, pool)
        if dashboard:
            serving = _serve_dashboard(at, port)
        else:
            say(f"To watch, in another terminal: hpo dashboard{at.database_flags}")
        supervise(
            at, pool, request.seconds, options.data_flags(learner.spec.settings, data, images)
        )
    if dashboard:
        with interruptible() as interrupt:
            say("The dashboard stays up until Ctrl-C.")
            while serving.is_alive() and not interrupt.wait(0.2):
                pass


def _serve_dashboard(at: Location, port: int) -> threading.Thread:
    server = at.dashboard("127.0.0.1", port)
    (serving := threading.Thread(target=server.serve, daemon=True)).start()
    say(f"Dashboard: {server.url}dashboard/studies/{at.study.study_id}")
    return serving


def worker(
    code: Annotated[
        str | None,
        Argument(help="For a study of your own code: its FILE.py:FUNCTION or its study file."),
    ] = None,
    arguments: options.Arguments = None,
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
    from hpo.api.studies import Launch
    from hpo.runtime.machine.placement import Placement

    placement = Placement(workers, threads, devices or [])
    given = options.script_arguments(arguments)
    request = Launch(code, {}, placement, runs, name, data, images, arguments=given)
    at = Location(storage, runs)
    with request.joined(at.database, not storage, wait) as (at.study, pool):
        supervise(at, pool, None, options.data_flags(at.study.spec.settings, data, images))


def supervise(
    at: Location, pool: "WorkerPool", timeout: float | None = None, data_flags: str = ""
) -> None:
    from hpo.cli.progress import showing
    from hpo.cli.summary import print_front
    from hpo.learners.custom.base import CustomLearner
    from hpo.runtime.launcher.launching import run_study
    from hpo.runtime.run_folder import RunFolder
    from hpo.study.explanation import no_winner

    study, metric = at.study, at.study.spec.metric
    workers = ", ".join(
        f"{count(n, 'worker')} on {each.device}"
        + (f" ({each.threads} threads)" if each.threads > 1 else "")
        for each, n in Counter(pool.resources).items()
    )
    found = opening(study.state(), study.spec)
    say(f"Study {study.name} in {study.database.url}: {found}; {workers}")
    if isinstance(pool.learner, CustomLearner):
        (folder := RunFolder(pool.runs, study)).claim()
        say(f"Running {pool.learner.label}, with its output in {folder.path / 'logs'}")
    with interruptible() as interrupt, showing(study.spec) as watch:
        ending = run_study(study, pool, timeout, watch, interrupt)
    if ending == "interrupted":
        say("Interrupted. Running trials were handed back; the same command resumes.")
        raise Exit(interrupt.status)
    state = (summary := at.summary()).state
    print(f"{study.name}: {progress(state, metric)} done.")
    if ending != "done":
        cause = "The time is up" if ending == "timeout" else "Stopped by `hpo stop`"
        say(f"{cause}; `hpo launch` resumes the study.")
    if state.winner:
        print(summary.verdict)
        say("\n".join(filter(None, (summary.why, summary.matters))))
        if study.spec.runs_user_code:
            print("Parameters:", json.dumps(state.winner.params, ensure_ascii=False))
        print_front(summary)
        export = summary.export
        model = [f"{export}{data_flags} --model model"] if pool.learner.saves_models else []
        next_step(f"{export} -o best.toml", *model, f"hpo report{at.flags}")
    elif ending == "done":
        if not all(trial.feasible for trial in state.trials):
            raise StudyError(no_winner(state))
        fix = "lower the learning rates in the space"
        if study.spec.runs_user_code:
            fix = "each failed, or was pruned before it reported"
        raise StudyError(f"No trial ended with a value: {fix}.")
