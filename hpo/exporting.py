"""What leaves a study: a config to retrain, the winner's weights, or every trial as CSV."""

import csv
import textwrap
from pathlib import Path

from hpo.search.agenda import Agenda
from hpo.search.trial import Trial
from hpo.storage.ledger import Ledger
from hpo.workers.loop import check_same_problem
from hpo.workers.runs import RunFolder
from oneshot.config_file import config_text
from oneshot.errors import InputError
from oneshot.files import atomic


def chosen_trial(ledger: Ledger, agenda: Agenda, number: int | None) -> Trial:
    """The trial of that number, or else the winner."""
    if number is None:
        if agenda.winner is None:
            raise InputError(
                f"Study {ledger.name!r} has no trial with a score yet: "
                "let `hpo launch` run for longer."
            )
        number = agenda.winner.number
    trial = next((each for each in agenda.trials if each.number == number), None)
    if trial is None or not trial.finished:
        state = f"is {trial.state}, with no result" if trial else "does not exist"
        raise InputError(
            f"Trial {number} {state}: `hpo export --csv FILE` lists the finished ones."
        )
    return trial


def exported_config(ledger: Ledger, agenda: Agenda, trial: Trial) -> str:
    config = ledger.study.retraining(trial.params, trial.seed)
    threads, precision = (trial.conditions.get(key) for key in ("threads", "precision"))
    paragraphs = [
        f"Exported by hpo. `hpo train` runs it for up to {config.training.epochs} epochs."
    ]
    if agenda.winner and agenda.winner.number == trial.number:
        paragraphs.append(agenda.winner.sentence())
    header = [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, 98)]
    if not trial.broken:
        header += [
            "To repeat the trial itself, on the same kind of device, give `hpo train`:",
            f"  --set training.epochs={trial.epochs} --set training.precision={precision} "
            f"--threads {threads}",
        ]
    origin = {
        "study": ledger.name,
        "trial": trial.number,
        "seed": trial.seed,
        "validation_error": trial.error,
        "epochs": trial.epochs,
        "stop": trial.stop,
        **{key: value for key, value in trial.conditions.items() if not key.endswith("_mb")},
        "fingerprint": ledger.definition.fingerprint,
        **ledger.definition.versions,
    }
    return config_text(config, header, origin)


def export_model(
    ledger: Ledger, agenda: Agenda, trial: Trial, runs: Path, data: Path | None, folder: Path
) -> None:
    """Save the best weights that the search trained for `trial`'s config, as they are."""
    from oneshot.checkpoint import resume
    from oneshot.data.problem import load_problem
    from oneshot.devices import find_device
    from oneshot.model import best_model
    from oneshot.training import Trainer

    place = RunFolder(runs, ledger.name, ledger.definition)
    rows = [each for each in (trial, *agenda.reruns) if each.ordinal == trial.ordinal]
    kept = [row for row in rows if row.state == "COMPLETE" and place.checkpoint(row).exists()]
    for row in sorted(kept, key=lambda row: row.error or 0.0):
        config = ledger.study.trial_config(row.params, row.seed)
        problem = load_problem(config, data)
        check_same_problem(ledger.name, ledger.definition, problem.fingerprint)
        trainer = Trainer(config.replace({"training.precision": "auto"}), problem, find_device())
        resume(trainer, place.checkpoint(row))
        if trainer.finished:  # it is not, if the last save failed or was on another machine
            best_model(trainer).save(folder)
            return
    raise InputError(
        f"{place.path} has no weights for trial {trial.number}, as only finalists that trained "
        "in full keep them: give the --runs of its worker, or export the config and train it."
    )


def export_csv(ledger: Ledger, agenda: Agenda, path: Path) -> None:
    facts = ("number", "state", "stop", "error", "epochs", "cost", "seconds", "seed", "attempt")
    keys = list(ledger.study.space.dimensions)
    # The byte-order mark is what makes Excel read the file as UTF-8.
    with atomic(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["study", "config", "rerun", *facts, "device", "detail", *keys])
        for trial in (*agenda.trials, *agenda.reruns):
            cells = [ledger.name, trial.ordinal, trial.rerun, *(getattr(trial, f) for f in facts)]
            cells += [trial.conditions.get("device"), trial.detail, *map(trial.params.get, keys)]
            writer.writerow(map(_inert, cells))


def _inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula, with the quote that keeps it text."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell
