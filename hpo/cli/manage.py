"""Looking after studies: `hpo studies`, `hpo stop`, `hpo copy` and `hpo delete`."""

import sys
from typing import Annotated

from typer import Argument, Option, confirm

from hpo.cli import options
from hpo.cli.location import Location
from hpo.cli.output import next_step, print_table, say
from hpo.errors import InputError
from hpo.reporting.words import count


def studies(
    name: Annotated[str | None, Argument(help="Print this one, to save and edit.")] = None,
) -> None:
    """List the built-in studies, or print one."""
    from hpo.learners.siamese.study_file import built_in_studies

    texts = built_in_studies()
    if name is None:
        titles = [(each, text.splitlines()[0].removeprefix("# ")) for each, text in texts.items()]
        print_table(("Study", "For"), titles)
        next_step("hpo launch demo", "hpo studies omniglot > mine.toml")
    elif name in texts:
        print(texts[name], end="")
        next_step(f"hpo studies {name} > mine.toml; edit it; hpo launch mine.toml")
    else:
        raise InputError(f"There is no built-in study {name!r}: use one of {', '.join(texts)}.")


def stop(
    name: options.Name = None, storage: options.Storage = None, runs: options.Runs = options.RUNS
) -> None:
    """Make a study's workers, on every machine, hand back their trials and leave."""
    from hpo.runtime.launcher.launching import stop_study

    study = (at := Location(storage, runs, name)).study
    live = stop_study(study)
    waiting = f"{count(live, 'worker')} yet to answer" if live else "no worker is left"
    print(f"Stopped {study.name}; {waiting}.")
    next_step(*at.summary().resuming)


def copy(
    to_storage: Annotated[str, Argument(help="The URL of the database to copy into.")],
    name: options.Name = None,
    storage: options.Storage = None,
    runs: options.Runs = options.RUNS,
) -> None:
    """Copy a study to another database, where it can be resumed, and its checkpoints and logs."""
    from hpo.runtime.run_folder import RunFolder, copy_with_files

    study = Location(storage, runs, name).study
    folder, target = RunFolder(runs, study), Location(to_storage, runs, study.name)
    copied = copy_with_files(folder, target.database)
    print(f"Copied {study.name} to {target.database.url}.")
    if copied.path.exists():
        say(f"The copy has its own checkpoints and logs, in {copied.path}.")
    else:
        say(
            f"There is no {folder.path}, so no checkpoints were copied: "
            f"under the --runs that has that folder, copy it to {copied.path.name}."
        )
    next_step(target.summary().resuming[-1])


def delete(
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    name: options.Name = None,
    storage: options.Storage = None,
    runs: options.Runs = options.RUNS,
) -> None:
    """Delete a study, its finalists, and its checkpoints and logs, after asking."""
    from hpo.runtime.run_folder import RunFolder
    from hpo.storage.registry import delete_study, open_study, refuse_workers

    study = open_study((at := Location(storage, runs)).database, name)  # which never guesses
    uid, seen, folder = study.definition.uid, study.state(), RunFolder(runs, study)
    study.database.read(lambda connection: refuse_workers(connection, study.name, uid))
    trials = count(len(seen.finished), "finished trial")
    files = f", and its logs and weights in {folder.path}" if folder.owned else ""
    if not yes and not confirm(f"Delete {study.name!r}, with its {trials}{files}?", err=True):
        say("Nothing was deleted.")
        sys.exit(1)
    delete_study(study.database, study.name, uid, seen)
    folder.delete()
    print(f"Deleted {study.name}.")
    if not folder.owned:
        say(f"{folder.path} belongs to the database that this is a copy of, and is left as it is.")
    next_step(f"hpo status --all{at.database_flags}")
