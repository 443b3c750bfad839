"""When failed trials mean that going on would only use up the study's target."""

from hpo.study.spec import StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Trial

FIRST_TRIALS, GIVEN_UP_IN_A_ROW = 8, 3


def repeated_failure(spec: StudySpec, state: StudyState, launch: str) -> Trial | None:
    """A trial that shows the cause, among those of the workers whose ids start with `launch`.

    Failures end sooner than successes, so the first trials are those that began first.
    """
    if not state.trials.failed:
        return None
    ours = [t for t in state.trials if t.state != "LOST" and (t.worker or "").startswith(launch)]
    last = [trial for trial in ours if trial.finished][-GIVEN_UP_IN_A_ROW:]
    if [trial.stop for trial in last] == ["given up"] * GIVEN_UP_IN_A_ROW:
        return last[-1]
    # A mistake late in the code shows only in the trials that are resumed that far.
    late = [trial for trial in ours if trial.stop == "error" and trial.rungs]
    if len(late) >= FIRST_TRIALS:
        furthest, sound = max(t.step for t in late), (t for t in state.trials if not t.failed)
        if not any(trial.state == "COMPLETE" or trial.step > furthest for trial in sound):
            return late[-1]
    first = ours[:FIRST_TRIALS]
    enough = len(first) == FIRST_TRIALS or (
        state.search_over and len(first) == state.trials.finished
    )
    # Where the metric has a worst value, diverging is a score like any other.
    scored = ("diverged",) if spec.metric.worst is not None else ()
    all_failed = all(trial.failed and trial.stop not in scored for trial in first)
    return first[-1] if first and enough and all_failed else None
