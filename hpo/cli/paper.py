"""`hpo reproduce`."""

from typing import Annotated, Any

from typer import Exit, Option

from hpo.cli import options
from hpo.cli.interrupts import interruptible
from hpo.cli.output import next_step, print_json, print_table, say
from hpo.errors import InputError
from hpo.learners.siamese.paper.tables import TABLES, TRAININGS
from hpo.study.units import read_seconds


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
    seconds = read_seconds(budget, "--budget", allow_zero=True) or 0.0
    if unknown := [name for name in only or [] if name not in TRAININGS]:
        raise InputError(f"There is no training {unknown[0]!r}: use one of {', '.join(TRAININGS)}.")

    from hpo.learners.siamese.paper.reproduction import Reproduction
    from hpo.study.overrides import parse_overrides
    from oneshot.nn.devices import find_device
    from oneshot.training.allocator import keep_freed_memory
    from oneshot.training.stopping import Result

    def watch(name: str, result: Result) -> None:
        say(f"{name}, epoch {result.epoch}: validation error {result.error:.2%}")

    reproduction = Reproduction(parse_overrides(settings or []), data, find_device(device), runs)
    keep_freed_memory()
    with interruptible() as interrupt:
        reproduction.run(list(dict.fromkeys(only or TRAININGS)), seconds, watch, interrupt.is_set)
    if interrupt.status:
        say("Interrupted. The same command goes on from here.")
        raise Exit(interrupt.status)
    cells = reproduction.tables()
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


def _line(cell: dict[str, Any]) -> list[str]:
    ours = ["", ""]
    if "accuracy" in cell:
        low, high = cell["ci95"]
        ours = [f"{100 * cell['accuracy']:.2f}", f"{100 * low:.1f} to {100 * high:.1f}"]
    if "cost" not in cell:
        return [cell["title"], cell["published"] or "", *ours, "", cell["state"]]
    training = f"{cell['state']} at epoch {cell['epochs']:.3g}"
    return [cell["title"], cell["published"] or "", *ours, f"{cell['cost']:.2g}", training]
