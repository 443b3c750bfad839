"""Looking at a study: `hpo status`, `hpo dashboard`, `hpo export` and `hpo report`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from hpo.cli import options
from hpo.cli.location import Location
from hpo.cli.output import next_step, print_json, print_table, printable, say
from hpo.errors import InputError
from hpo.files import outputs
from hpo.reporting.words import count, duration, outcome


def status(
    every: Annotated[bool, Option("--all", help="List every study in the database.")] = False,
    as_json: options.Json = False,
    name: options.Name = None,
    storage: options.Storage = None,
    runs: options.Runs = options.RUNS,
) -> None:
    """Show a study's trials, winner and workers."""
    from hpo.cli.summary import print_front
    from hpo.reporting.status import status_document

    if every:
        _list_studies(Location(storage, runs), as_json)
        return
    summary = (at := Location(storage, runs, name)).summary()
    if as_json:
        print_json(status_document(summary))
        return
    lines = f"{at.study.name}: {summary.progress}", summary.standing, summary.verdict, summary.why
    print(printable("\n".join(filter(None, lines))), flush=True)
    print(printable(summary.matters))  # which takes a fit
    print_front(summary)
    own_code = summary.spec.runs_user_code
    if failed := [
        t for t in summary.state.finished if t.failed and (own_code or t.stop == "refused")
    ]:
        say(f"Last failure: {outcome(failed[-1], summary.spec)}")
    metric = summary.spec.metric
    cost = f", {summary.compute['cost']:.3g} {metric.cost}" if metric.cost else ""
    print(f"Compute: {duration(summary.compute['seconds'])} of training{cost}")
    if workers := status_document(summary)["workers"]:
        print_table(("Host", "Process", "Device", "Trial", "Last seen"), map(_row, workers))
    watch = [f"hpo dashboard{at.database_flags}"] if summary.phase == "running" else []
    next_step(*watch, *summary.next_steps)


def _row(worker: dict[str, Any]) -> list[object]:
    kind = "finalist run " if worker["finalist"] else ""
    trial = "idle" if worker["trial"] is None else f"{kind}{worker['trial']}"
    seen = f"{duration(worker['last_seen_seconds'])} ago"
    return [worker["host"], worker["pid"], worker["device"], trial, seen]


def _list_studies(at: Location, as_json: bool) -> None:
    from hpo.reporting.status import readable_studies, status_document
    from hpo.reporting.summary import Summary

    studies, problems = readable_studies(at.database)
    for problem in problems:
        say(f"Warning: {problem}")
    documents = [status_document(Summary(study), effects=False) for study in studies]
    if as_json:
        print_json(documents)
        return
    rows = []
    for study, each in zip(studies, documents, strict=True):
        trials, best = each["trials"], each["best"]
        done = f"{trials['finished'] + trials['paused']} of {trials['target']}"
        value = f"{each['metric']} {study.spec.metric.show(best['value'])}" if best else "-"
        value += f" ({study.spec.metric.better})"
        if best and not best["confirmed"] and study.spec.search.finalists:
            value += " (unconfirmed)"
        rows.append([each["name"], done, value, len(each["workers"])])
    print_table(("Study", "Trials", "Winner", "Workers"), rows)
    next_step(f"hpo status --name NAME{at.database_flags}" if rows else "hpo launch demo")


def dashboard(
    host: Annotated[
        str, Option(help="Any address but loopback needs HPO_DASHBOARD_PASSWORD to be set.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8080,
    allow_edits: Annotated[
        bool,
        Option("--allow-edits", help="Let visitors write notes, and rename or delete studies."),
    ] = False,
    name: Annotated[str | None, Option(help="Print the address of this study's page.")] = None,
    storage: options.Storage = None,
    runs: options.Runs = options.RUNS,
) -> None:
    """Serve the Optuna dashboard for the database's studies."""
    database = (at := Location(storage, runs, name)).database
    page = f"dashboard/studies/{at.study.study_id}" if name else ""
    server = at.dashboard(host, port, allow_edits)

    def announce() -> None:
        print(server.url + page, flush=True)
        say(f"Serving {database.url}{'' if allow_edits else ', read-only'}. Ctrl-C stops it.")
        next_step(f"hpo export{at.flags if name else at.database_flags} -o best.toml")

    server.serve(announce)  # returns on Ctrl-C
    raise Exit(130)


def export(
    trial: Annotated[int | None, Option(help="This trial, in place of the winner.")] = None,
    conditions: Annotated[
        list[str] | None,
        Option("--where", metavar="'macs <= 5e6'", help="The best trial that meets this."),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="The file: TOML, or JSON if it ends in .json. Default: standard output.",
        ),
    ] = None,
    model: Annotated[
        Path | None, Option(help="Save the weights from the search as a model, in this folder.")
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(help="For your own code: copy what it last saved to this new folder.")
    ] = None,
    csv: Annotated[Path | None, Option(help="Write every trial to this CSV file.")] = None,
    as_json: Annotated[bool, Option("--json", help="Write JSON in place of TOML.")] = False,
    images: options.Images = None,
    device: options.Device = None,
    name: options.Name = None,
    storage: options.Storage = None,
    runs: options.Runs = options.RUNS,
    data: options.Data = None,
) -> None:
    """Write the winner's config or weights, or every trial."""
    from hpo.api.models import on_free_cores
    from hpo.api.studies import learner_of
    from hpo.reporting.export import Export

    if conditions and trial is not None:
        raise InputError("--trial and --where each choose a trial: give one of them.")
    study = (at := Location(storage, runs, name)).study
    export = Export(study, learner_of(study.spec, data, images if model else None))
    where, steps = options.data_flags(study.spec.settings, data, images), []
    as_json = as_json or (output is not None and output.suffix.lower() == ".json")
    keys = {key for row in export.state.trials for key in export.learner.values(row.params)}
    kind = outputs.parameters(keys) if as_json else outputs.CONFIG
    kinds = [(output, kind), (csv, outputs.TRIALS)]
    kinds += [(model, outputs.FOLDER), (checkpoint, outputs.FOLDER)]
    for index, (path, its_kind) in enumerate(kinds):
        others = [study.database.url.file, images, *(each for each, _ in kinds[:index])]
        outputs.check_output(path, its_kind, others)
    if output or model or checkpoint or conditions or not csv:
        chosen = export.best_where(conditions) if conditions else export.trial(trial)
        if conditions:
            say(f"Study {study.name}. The best that meets that: {outcome(chosen, study.spec)}.")
        elif trial is None and export.state.winner:
            say(f"Study {study.name}. {(summary := at.summary()).verdict}")
            if summary.phase != "finished":
                say(f"{summary.standing} {summary.progress}.")
            if summary.where:
                trials = count(len(summary.front), "trial")
                say(f"The front has {trials}: choose as with{summary.where}.")
        if model:
            with on_free_cores():
                export.model(chosen, runs, model, device)
            say(f"Wrote {model}.")
            steps.append(f"hpo evaluate {shlex.quote(str(model))}{where}")
        if checkpoint:
            export.copy_checkpoint(chosen, runs, checkpoint)
            say(f"Wrote {checkpoint}.")
        text = export.json(chosen) if as_json else export.config(chosen)
        if output:
            with outputs.output(output, kind) as draft:
                draft.write_text(text, encoding="utf-8")
            say(f"Wrote {output}.")
            if export.learner.saves_models and not as_json:
                steps.append(f"hpo train {shlex.quote(str(output))} -o model{where}")
        elif not (model or checkpoint):
            print(text, end="")
    if csv:
        export.csv(csv)
        say(f"Wrote {csv}.")
    best = f"hpo export{at.flags} -o best.toml"
    next_step(*steps or [f"hpo report{at.flags}" if output else best])


def report(
    output: Annotated[Path, Option("--output", "-o", help="The file.")] = Path("report.html"),
    name: options.Name = None,
    storage: options.Storage = None,
    runs: options.Runs = options.RUNS,
) -> None:
    """Write the study's result and charts as one HTML file that opens offline."""
    from hpo.api.studies import learner_of
    from hpo.reporting.study_report import write_study_report

    study = (at := Location(storage, runs, name)).study
    outputs.check_output(output, outputs.REPORT)
    write_study_report(output, summary := at.summary(), learner_of(study.spec))
    print(f"Wrote {output}.")
    next_step(f"open {shlex.quote(str(output))} in a browser", *summary.next_steps)
