"""What a study's trials say about its space."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from hpo.study.ranking import ranked
from hpo.study.space import Params, Range, Value
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial

LEAST_TRIALS, LISTED = 10, 20
BEST = 8
NEAR = 0.1  # of a range's length, on its own spacing
PRESSED = 0.6  # of the best trials


@dataclass(frozen=True)
class Edge:
    key: str
    end: str
    value: float
    wider: float
    """Where to move it, which is `value` if there is nowhere."""
    pressed: int
    among: int


def failures(trials: Sequence[Trial]) -> list[str]:
    """A line for each cause, the commonest first. Errors raised at one place are one cause."""
    causes: dict[tuple[object, str], list[Trial]] = {}
    for trial in (each for each in trials if each.failed):
        places = re.findall(r'File ".*", line \d+', trial.traceback)
        cause = places[-1] if places else re.sub(r"[-+]?\d[\d.e+-]*|'.*'", "", trial.detail)
        causes.setdefault((trial.stop, cause), []).append(trial)
    lines = []
    for first, *rest in sorted(causes.values(), key=len, reverse=True):
        numbers = ", ".join(str(each.number) for each in rest[:LISTED]) + " …" * bool(rest[LISTED:])
        alike = f" ({len(rest)} more failed in the same way: {numbers})" if rest else ""
        lines.append(f"Trial {first.number}: {first.detail or f'it {first.stop}'}{alike}")
    return lines


def pressed_edges(spec: StudySpec, trials: Sequence[Trial], winner: Params) -> list[Edge]:
    """The ends of ranges at which the winner lies, and most of the best trials."""
    order = ranked(spec, trials)
    best, edges = order[: min(BEST, len(order) // 3)], []
    # Only a last stage goes on, so no other key's wider range would be searched.
    searched = spec.space.stages[-1].vary if spec.space.stages else spec.space.dimensions
    for key, span in spec.space.dimensions.items():
        if key in searched and isinstance(span, Range) and len(order) >= LEAST_TRIALS:
            for end, value in (("low", span.low), ("high", span.high)):
                pressed = sum(_is_near(span, trial.params.get(key), value) for trial in best)
                wider = _wider(span, end)
                won_there = _is_near(span, winner.get(key), value)
                if pressed >= PRESSED * len(best) and won_there:
                    edges.append(Edge(key, end, value, wider, pressed, len(best)))
    return edges


def _is_near(span: Range, value: Value, end: float) -> bool:
    return span.holds(value) and abs(span.position(value) - span.position(end)) <= NEAR


def _wider(span: Range, end: str) -> float:
    """The end, half the range's length further out, in whole steps. It does not cross zero."""
    value, outwards = (span.low, -1) if end == "low" else (span.high, 1)
    if span.spacing == "log" and span.low > 0:
        wider = value * min(math.sqrt(span.high / span.low), 10) ** outwards
    else:
        wider = value + outwards * (span.high - span.low) / 2
    if value * wider <= 0:  # zero itself is often no value to train with
        wider = value / 2
    if not span.stepped:
        rounded = float(f"{wider:.2g}")
        return rounded if rounded * outwards > value * outwards else wider
    steps = math.ceil(abs(wider - value) / span.step - 1e-9)
    stepped = round(value + outwards * steps * span.step, 15)
    return value if value * stepped <= 0 else stepped
