"""What leaves a study: a config to retrain, the winner's weights, or every trial as CSV."""

import itertools
import logging
import shutil
import textwrap
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from hpo.errors import InputError
from hpo.files.csv import write_csv
from hpo.files.json import json_text
from hpo.files.outputs import FOLDER, TRIALS, output
from hpo.learners.base import Learner
from hpo.learners.custom.checkpoints import saved_folder
from hpo.runtime.notices import UNSAVED, VARIED
from hpo.runtime.run_folder import RunFolder
from hpo.runtime.worker.loop import check_same_data
from hpo.schedulers.choice import scheduler_for
from hpo.storage.study_storage import StudyStorage
from hpo.study.explanation import no_winner
from hpo.study.front import Condition, eligible, front
from hpo.study.state import StudyState
from hpo.study.trial import Trial

LOG = logging.getLogger("hpo")


class Export:
    """One study at one moment."""

    def __init__(self, storage: StudyStorage, learner: Learner) -> None:
        self.storage, self.learner, self.metric = storage, learner, storage.spec.metric
        self.state: StudyState = storage.state()

    @cached_property
    def front(self) -> list[Trial]:
        return front(self.storage.spec, self.state.trials)

    def best_where(self, texts: Sequence[str]) -> Trial:
        """The best on the first objective, among the complete trials that meet the conditions."""
        conditions = [each for text in texts for each in Condition.parse(text)]
        winner, trials = self.trial(), eligible(self.state.trials)
        names = list(self._figures(next(iter(trials), winner)))
        for each in (each for each in conditions if each.name not in names):
            raise InputError(f"--where names {each.name[:100]!r}: use one of {', '.join(names)}.")
        figures = {trial.number: self._figures(trial) for trial in trials}
        met = [t for t in trials if all(each.holds(figures[t.number]) for each in conditions)]
        if not met:
            spans = (
                f"{name} from {min(seen):g} to {max(seen):g}"
                for name in dict.fromkeys(each.name for each in conditions)
                if (seen := [each[name] for each in figures.values()])
            )
            raise InputError(
                f"No complete trial has {' and '.join(map(str, conditions))}. They have "
                f"{', and '.join(spans) or 'yet to end'}: loosen that, or launch more trials."
            )
        return winner if winner in met else front(self.storage.spec, met)[0]

    def _figures(self, trial: Trial) -> dict[str, float]:
        names = (each.short for each in self.storage.spec.metrics)
        return self.learner.costs(trial.params) | dict(zip(names, trial.values, strict=False))

    def trial(self, number: int | None = None) -> Trial:
        """The trial of that number, or else the winner."""
        if number is None:
            if self.state.winner is None:
                if not all(trial.feasible for trial in self.state.trials):
                    raise InputError(f"Study {self.storage.name!r}. {no_winner(self.state)}")
                raise InputError(
                    f"Study {self.storage.name!r} has no trial with a score yet: "
                    "`hpo status` shows how far it is."
                )
            number = self.state.winner.number
        trial = next((each for each in self.state.trials if each.number == number), None)
        if trial is None or not (trial.finished or (trial.open and trial.value is not None)):
            state = f"is {trial.state}, with no result" if trial else "does not exist"
            raise InputError(
                f"Trial {number} {state}: `hpo export --csv FILE` lists the finished ones."
            )
        return trial

    def config(self, trial: Trial) -> str:
        winner, metric, definition = self.state.winner, self.metric, self.storage.definition
        won = winner.sentence(self.storage.spec) if winner and winner.number == trial.number else ""
        origin = {
            "study": self.storage.name,
            "trial": trial.number,
            "seed": trial.seed,
            metric.name.replace(" ", "_"): trial.in_optuna(metric)[1],
            **{m.short: v for m, v in zip(self.storage.spec.others, trial.others, strict=False)},
            f"{metric.step}s": trial.step,
            "stop": trial.stop or "unfinished",
            **{key: value for key, value in trial.environment.items() if not key.endswith("_mb")},
            "fingerprint": definition.fingerprint,
            **definition.versions,
        }
        header = textwrap.wrap(won, 98)
        if VARIED in trial.environment:
            header.append("Its thread count changed as it ran, so a repeat will round differently.")
        return self.learner.config_text(trial, header, origin)

    def json(self, trial: Trial) -> str:
        return json_text(self.learner.values(trial.params)) + "\n"

    def model(self, trial: Trial, runs: Path, folder: Path, device: str | None = None) -> None:
        """Save the best that the search trained of `trial`'s config, as it is."""
        if not self.learner.saves_models:
            raise InputError("A study of your own code keeps no model: give --checkpoint.")
        place = RunFolder(runs, self.storage)
        kept = [row for row in self._with_weights(trial) if place.checkpoint(row).exists()]
        let_go = trial.state == "COMPLETE" and not self._is_contender(trial)
        if kept or let_go:
            check_same_data(self.storage, self.learner.fingerprint(None))
        for row in sorted(kept, key=lambda row: self.metric.loss(row.value or 0.0)):
            if self.learner.save_model(row, place.checkpoint(row), folder, device):
                return
        if not let_go:
            raise InputError(self._why_no_weights(trial, place))
        LOG.warning(f"Only the best keep their weights, so trial {trial.number} is trained again.")
        self.learner.train_model(trial, folder, device)

    def checkpoint(self, trial: Trial, runs: Path) -> Path | None:
        """The folder that a user's code last saved for `trial`, if it is still there."""
        return saved_folder(RunFolder(runs.resolve(), self.storage).checkpoint(trial))

    def copy_checkpoint(self, trial: Trial, runs: Path, folder: Path) -> None:
        if not self.storage.spec.runs_user_code:
            raise InputError("--checkpoint is for your own code: give --model for the network.")
        if (saved := self.checkpoint(trial, runs)) is None:
            raise InputError(
                f"{runs} has no checkpoint of trial {trial.number}: only the best keep theirs, and "
                "only if their code saves one."
            )
        with output(folder, FOLDER) as draft:
            shutil.copytree(saved, draft, symlinks=True)

    def _is_contender(self, trial: Trial) -> bool:
        return trial.config_id in scheduler_for(self.storage.spec).contenders(self.state)

    def _with_weights(self, trial: Trial) -> list[Trial]:
        """The rows of `trial`'s config whose checkpoints would hold a model."""
        rows = [each for each in (trial, *self.state.reruns) if each.config_id == trial.config_id]
        # If time ran out before any trial ended, the best unfinished one is all that there is.
        usable = [row for row in rows if row.state == "COMPLETE"]
        winner = self.state.winner
        unfinished = winner and winner.number == trial.number and winner.step
        return usable or ([trial] if unfinished else [])

    def _why_no_weights(self, trial: Trial, place: RunFolder) -> str:
        rows, fix = self._with_weights(trial), "export the config and train it"
        unsaved = [row.environment[UNSAVED] for row in rows if UNSAVED in row.environment]
        if not rows:
            cause = "it did not train in full"
        elif unsaved:
            cause = f"its checkpoint could not be written ({unsaved[0]})"
        else:
            cause = "its last checkpoint was deleted or is on another machine"
            fix = f"give the --runs of its worker, or {fix}"
        return f"{place.path} has no weights for trial {trial.number}, as {cause}: {fix}."

    def csv(self, path: Path) -> None:
        write_csv(path, TRIALS, *self.table(self.state.rows))

    def table(self, trials: Sequence[Trial]) -> tuple[list[str], Iterable[list[object]]]:
        if not trials:
            raise InputError(
                f"Study {self.storage.name!r} has no trials yet: run `hpo launch` first."
            )
        used = (trial.params for trial in self.state.rows)
        keys = list(dict.fromkeys(itertools.chain(self.storage.spec.space.dimensions, *used)))
        attributes = self.storage.user_attributes(trials)
        names = list(dict.fromkeys(itertools.chain(*attributes)))
        header = list(self._facts(trials[0]))
        for name in keys:
            header.append(_distinct(name, "params_", header))
        for name in names:
            header.append(_distinct(f"user_attrs_{name}", "user_attrs_", header))
        rows = (
            [
                *self._facts(t).values(),
                *map(_cell, (*map(t.params.get, keys), *map(own.get, names))),
            ]
            for t, own in zip(trials, attributes, strict=True)
        )
        return header, rows

    def _facts(self, trial: Trial) -> dict[str, object]:
        state, value = trial.in_optuna(self.metric)
        return {
            "study": self.storage.name,
            "config": trial.config_id,
            "rerun": trial.rerun,
            "number": trial.number,
            "state": "PAUSED" if trial.paused else state,
            "stop": trial.stop,
            self.metric.key: value,
            f"{self.metric.step}s": trial.step,
            "cost": trial.cost,
            "seconds": trial.seconds,
            "seed": trial.seed,
            "attempt": trial.attempt,
            "device": trial.environment.get("device"),
            "detail": trial.detail,
            "name": f"{'trial' if trial.rerun is None else 'finalist run'} {trial.number}",
            "trial": trial.number if trial.rerun is None else self._numbers.get(trial.config_id),
            **self.learner.measures(trial.params),
            **self._standing(trial),
        }

    def _standing(self, trial: Trial) -> dict[str, object]:
        """The columns of a study with several objectives or with constraints."""
        spec, columns = self.storage.spec, dict[str, object]()
        for metric, value in (
            itertools.zip_longest(spec.metrics, trial.values) if spec.others else ()
        ):
            columns[f"values_{metric.short.removeprefix('values_')}"] = value
        columns |= {f"constraints_{key}": trial.constraints.get(key) for key in self._constraints}
        columns |= {"feasible": trial.feasible} if self._constraints else {}
        return columns | ({"front": any(t is trial for t in self.front)} if spec.others else {})

    @cached_property
    def _numbers(self) -> dict[int, int]:
        return {trial.config_id: trial.number for trial in self.state.trials}

    @cached_property
    def _constraints(self) -> list[str]:
        return sorted({key for trial in self.state.rows for key in trial.constraints})


def _distinct(name: str, prefix: str, taken: Sequence[str]) -> str:
    return _distinct(prefix + name, prefix, taken) if name in taken else name


def _cell(value: object) -> object:
    return json_text(value, None) if isinstance(value, list | dict) else value
