"""`hpo doctor`."""

import itertools
import platform
from typing import Annotated

from typer import Exit, Option

from hpo.cli import options
from hpo.cli.location import Location
from hpo.cli.output import next_step, say


def doctor(
    devices: Annotated[
        list[str] | None, Option("--device", help="May be repeated. Default: cpu and every GPU.")
    ] = None,
    storage: options.Storage = None,
    runs: options.Runs = options.RUNS,
    data: options.Data = None,
) -> None:
    """Check this machine's devices, data and database, and say how long a study will take."""
    from hpo.learners.siamese.diagnostics import data_findings, device_findings
    from hpo.runtime.launcher.opening import versions
    from hpo.runtime.machine.diagnostics import machine_finding, storage_findings
    from hpo.runtime.machine.placement import Placement, place_here

    installed = {"Python": platform.python_version(), **versions(["torch"])}
    print(", ".join(f"{name} {version}" for name, version in installed.items()))
    wrong = 0
    for finding in itertools.chain(
        [machine_finding()],
        data_findings(data),
        storage_findings(Location(storage, runs).database, runs),
        device_findings(devices or [], lambda of, on: len(place_here(of, Placement(devices=[on])))),
    ):
        print(f"{finding.state:5}  {finding.subject:8}  {finding.text}", flush=True)
        wrong += finding.state == "wrong"
    if wrong:
        say("Put right what is marked wrong, and run `hpo doctor` again.")
        raise Exit(1)
    next_step("hpo launch --trials 200", "hpo launch demo")
