"""`hpo reproduce`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from hpo.cli import options
from hpo.cli.interrupts import interruptible
from hpo.cli.output import next_step, print_json, print_table, say
from hpo.paper.tables import NEIGHBOUR, TABLES, TRAININGS, Row
from oneshot.errors import InputError

if TYPE_CHECKING:
    from hpo.paper.reproduction import Outcome


def reproduce(
    budget: Annotated[
        str,
        Option(metavar="1h", help="Train for this long, then score. 0 only prints the tables."),
    ] = "1h",
    only: Annotated[
        list[str] | None, Option(help=f"Train just these; may be repeated: {', '.join(TRAININGS)}.")
    ] = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
    device: options.Device = None,
    runs: options.Runs = options.RUNS,
    data: options.Data = None,
) -> None:
    """Print the paper's three tables beside our figures. The same command again goes further."""
    seconds = options.parse_duration(budget, "--budget") or 0.0
    if unknown := [name for name in only or [] if name not in TRAININGS]:
        raise InputError(f"There is no training {unknown[0]!r}: use one of {', '.join(TRAININGS)}.")

    from hpo.paper.reproduction import Reproduction
    from hpo.study_file import parse_overrides
    from oneshot.devices import find_device
    from oneshot.stopping import Result

    def watch(name: str, result: Result) -> None:
        say(f"{name}, epoch {result.epoch}: validation error {result.error:.2%}")

    reproduction = Reproduction(parse_overrides(settings or []), data, find_device(device), runs)
    reproduction.outcomes()  # so that missing test data is met before the training, not after
    with interruptible() as interrupt:
        reproduction.run(list(dict.fromkeys(only or TRAININGS)), seconds, watch, interrupt.is_set)
    if interrupt.status:
        say("Interrupted. The same command goes on from here.")
        raise Exit(interrupt.status)
    outcomes = reproduction.outcomes()
    cells = {t.test: [_cell(row, t.test, outcomes) for row in t.rows] for t in TABLES}
    if as_json:
        print_json(cells)
        return
    for table in TABLES:
        print(f"\n{table.title}, %")
        header = "", "Published", "Ours", "95% interval", "MACs × images", "Training"
        print_table(header, map(_line, cells[table.test]))
    states = {cell["state"] for each in cells.values() for cell in each}
    unfinished = states & {"not run", "cut short"}
    next_step("the same command again, to go further" if unfinished else "hpo launch paper")


def _cell(row: Row, test: str, outcomes: dict[str, "Outcome"]) -> dict[str, Any]:
    cell = {"title": row.title, "published": row.published or None}
    if (outcome := outcomes.get(row.source or "")) is None:
        return cell | {"state": "not run" if row.source else "quoted only"}
    score = asdict(outcome.scores[test]) if test in outcome.scores else {}
    if row.source == NEIGHBOUR:
        return cell | {"state": "none needed", **score}
    state = "finished" if outcome.stop in ("budget", "patience") else outcome.stop
    return cell | {"state": state, **score, "epochs": outcome.epochs, "cost": outcome.cost}


def _line(cell: dict[str, Any]) -> list[str]:
    ours = ["", ""]
    if "accuracy" in cell:
        low, high = cell["ci95"]
        ours = [f"{100 * cell['accuracy']:.2f}", f"{100 * low:.1f} to {100 * high:.1f}"]
    if "cost" not in cell:
        return [cell["title"], cell["published"] or "", *ours, "", cell["state"]]
    training = f"{cell['state']} at epoch {cell['epochs']:.3g}"
    return [cell["title"], cell["published"] or "", *ours, f"{cell['cost']:.2g}", training]
