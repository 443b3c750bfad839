"""Looking after studies: `hpo studies`, `hpo stop`, `hpo copy` and `hpo delete`."""

import sys
from typing import Annotated

from typer import Argument, Option, confirm

from hpo.cli import options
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
    from hpo.runtime.launching import stop_study

    study = options.find_study(storage, runs, name)
    live = stop_study(study)
    waiting = f"{count(live, 'worker')} yet to answer" if live else "no worker is left"
    print(f"Stopped {study.name}; {waiting}.")
    where = options.place_flags(study.database, storage, runs, study.name)
    next_step(
        "the same `hpo launch` again, to resume", f"hpo worker{options.code_hint(study)}{where}"
    )


def copy(
    to_storage: Annotated[str, Argument(help="The URL of the database to copy into.")],
    name: options.Name = None,
    storage: options.Storage = None,
    runs: options.Runs = options.RUNS,
) -> None:
    """Copy a study, whole, to another database, where it can be resumed."""
    from hpo.storage.registry import copy_study

    study = options.find_study(storage, runs, name)
    target = options.connect(to_storage, runs)
    copy_study(study, target)
    print(f"Copied {study.name} to {target.url}.")
    where = options.place_flags(target, to_storage, runs, study.name)
    next_step(f"hpo worker{options.code_hint(study)}{where}")


def delete(
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    name: options.Name = None,
    storage: options.Storage = None,
    runs: options.Runs = options.RUNS,
) -> None:
    """Delete a study, its finalists, and its checkpoints and logs, after asking."""
    from hpo.runtime.run_folder import RunFolder
    from hpo.storage.registry import delete_study

    study = options.find_study(storage, runs, name)
    if study.live_workers():
        raise InputError(f"Study {study.name!r} still has workers: run `hpo stop` first.")
    trials = count(len(study.state().finished), "finished trial")
    folder = RunFolder(runs, study)
    files = f"its logs and weights in {folder.path}, which any copy of the study shares"
    if not yes and not confirm(f"Delete {study.name!r}, its {trials}, and {files}?", err=True):
        say("Nothing was deleted.")
        sys.exit(1)
    delete_study(study.database, study.name, study.definition.uid)
    folder.delete()
    print(f"Deleted {study.name}.")
    next_step(f"hpo status --all{options.place_flags(study.database, storage, runs, None)}")
