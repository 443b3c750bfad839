"""The Markdown note that the dashboard shows on a study."""

import itertools
import re

from hpo.storage.optuna_tables import STUDY_SYSTEM, get_attribute, set_attributes
from hpo.storage.study_storage import StudyStorage, Transaction
from hpo.study.explanation import no_winner, why
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState

# Where optuna-dashboard keeps a note. Its own `save_note` takes up to two seconds to import.
VERSION, PART, PART_LENGTH = "dashboard:note_ver", "dashboard:note_str:", 2000

OWN_NOTES = "*hpo rewrites everything above this line. Your own notes go below it.*"
FINALISTS = (
    'The dashboard\'s "Best Trial" is the best single run, which is partly luck. The winner is '
    "chosen by re-running the best few configs and the baseline on fresh seeds; those runs are "
    "in the study whose name ends in `.finalists`."
)
PAUSED = (
    "A paused trial shows as Waiting, with a `paused` attribute. It shows as Pruned, with its last "
    "value, once it is sure not to go on."
)


def update_note(storage: StudyStorage) -> None:
    def write(transaction: Transaction) -> None:
        place = transaction.connection, STUDY_SYSTEM, storage.study_id
        keys = (f"{PART}{index}" for index in itertools.count())
        stored = (get_attribute(*place, key) for key in keys)
        before = list(itertools.takewhile(lambda part: part is not None, stored))
        ours, marker, theirs = "".join(before).partition(OWN_NOTES)
        theirs = theirs if marker or not ours else f"\n\n{ours}"  # all of it is a user's
        text = _note(storage.spec, transaction.state) + theirs
        count = max(len(before), len(text) // PART_LENGTH + 1)
        parts = {f"{PART}{n}": text[n * PART_LENGTH : (n + 1) * PART_LENGTH] for n in range(count)}
        set_attributes(*place, parts | {VERSION: (get_attribute(*place, VERSION) or 0) + 1})

    storage.write(write)


def _note(spec: StudySpec, state: StudyState) -> str:
    metric, search, defaults, winner = spec.metric, spec.search, spec.baseline or {}, state.winner
    rungs = ", ".join(map(str, spec.pruning_rungs)) if search.pruner != "none" else ""
    length = f" A trial runs up to {metric.step} {spec.steps}." if spec.steps else ""
    pruning = f" It may be pruned after {metric.step} {rungs}, and keeps its value from there."
    if search.pruner == "pause":
        pruning = f" It may be paused after {metric.step} {rungs}. {PAUSED}"
    rows: list[tuple[object, ...]] = [
        (key, each, defaults.get(key, "")) for key, each in spec.space.dimensions.items()
    ]
    rows += [(key, f"same as {leader}", "") for key, leader in spec.space.ties.items()]
    paragraphs = [
        _plain(winner.sentence(spec)) if winner else _plain(no_winner(state)),
        _plain(why(spec, state)),
        FINALISTS if search.finalists else "",
        "### What was searched",
        f"{spec.description} The sampler is `{search.sampler}`.{length}{pruning if rungs else ''}"
        + ("" if metric.worst is None else f" A failed trial shows as {metric.worst:g}."),
        "| Hyperparameter | Range | Default |\n|---|---|---|\n"
        + "\n".join(f"| {' | '.join(map(_plain, row))} |" for row in rows),
        OWN_NOTES,
    ]
    return "\n\n".join(each.strip() for each in paragraphs if each)


def _plain(text: object) -> str:
    """A user's names and choices, with nothing in them read as Markdown."""
    return re.sub(r"([\\`*_\[\]<>|$!&~])", r"\\\1", " ".join(str(text).split()))
