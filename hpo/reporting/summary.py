"""Where a study stands, who won and why, what matters, and what to do next.

Every command, the report and the dashboard say these from here.
"""

import shlex
from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from hpo.reporting import words
from hpo.reporting.earlier import earlier_findings
from hpo.reporting.findings import failures
from hpo.samplers.threads import one_thread
from hpo.schedulers.choice import scheduler_for
from hpo.storage.study_storage import GRACE_SECONDS, StudyStorage
from hpo.study.explanation import no_winner, why
from hpo.study.front import front
from hpo.study.space import Dimension

if TYPE_CHECKING:
    from hpo.samplers.gp.effects import Effects

Phase = Literal["not begun", "running", "interrupted", "out of time", "finished"]
KINDS = "complete", "pruned", "failed", "lost", "running", "paused", "waiting"


class Summary:
    """Of one moment. `flags` lead a command to the study."""

    def __init__(self, storage: StudyStorage, flags: str = "") -> None:
        self.storage, self.flags, self.state = storage, flags, storage.state()
        self.spec, self.workers = storage.spec, storage.workers()
        self.front = front(self.spec, self.state.trials) if self.spec.others else []

    @cached_property
    def phase(self) -> Phase:
        state = self.state
        if scheduler_for(self.spec).is_done(state):
            short = state.closed and len(state.finished) < state.target
            return "out of time" if short else "finished"
        if any(age < GRACE_SECONDS for age in self.workers.values()):
            return "running"
        return "interrupted" if state.trials else "not begun"

    @cached_property
    def seconds_left(self) -> float | None:
        return self.storage.seconds_left() if self.phase == "running" else None

    @cached_property
    def counts(self) -> dict[str, int]:
        state = self.state
        shown = Counter(t.in_optuna(self.spec.metric)[0] for t in state.trials if not t.paused)
        lost, waiting = sum(t.state == "LOST" for t in state.trials), shown["WAITING"]
        counts = shown["COMPLETE"], shown["PRUNED"], shown["FAIL"] - lost, lost, shown["RUNNING"]
        return dict(
            zip(KINDS, (*counts, len(state.paused), waiting + len(state.queue)), strict=True)
        )

    @property
    def progress(self) -> str:
        states = ", ".join(f"{count} {kind}" for kind, count in self.counts.items() if count)
        done = f"{words.progress(self.state, self.spec.metric)} done"
        return f"{done} ({states})" if states else done

    @property
    def standing(self) -> str:
        """The phase, what is left of it, and the aim."""
        parts = [self.phase.capitalize()]
        if self.phase == "running":
            parts += words.remaining(self.state, self.seconds_left)
        return f"{', '.join(parts)}; {words.aims(self.spec)}."

    @property
    def share_done(self) -> float | None:
        """By the steps that are taken and foreseen, the finalists' too."""
        if self.phase in ("finished", "out of time"):
            return 1
        left = sum(scheduler_for(self.spec).steps_left(self.state))
        taken = self.state.spent + self.state.reruns.spent
        return taken / max(taken + left, 1) if left < float("inf") else None

    @property
    def verdict(self) -> str:
        if not (winner := self.state.winner):
            return f"{no_winner(self.state)} {self.spec.metric.better.capitalize()}."
        sentence = winner.sentence(self.spec)
        if self.phase in ("finished", "out of time"):
            return sentence
        loss, sentence = self.spec.metric.loss, sentence.replace("Winner", "Winner so far", 1)
        rivals = [t for t in self.state.paused if t.feasible and t.value is not None]
        best = min(rivals, key=lambda trial: loss(trial.value or 0.0), default=None)
        ahead = best and loss(best.value or 0.0) < loss(winner.value.mean)
        if best and ahead and best.number != winner.number:
            return f"{sentence} Unfinished but ahead: {words.outcome(best, self.spec)}."
        return sentence

    @property
    def why(self) -> str:
        return why(self.spec, self.state)

    @cached_property
    def effects(self) -> list["Effects"]:
        """On each objective."""
        from hpo.samplers.gp.effects import effects  # SciPy is slow to import

        with one_thread():
            return [effects(self.spec, self.state.trials, n) for n in range(len(self.spec.metrics))]

    @property
    def matters(self) -> str:
        sentences = []
        for metric, found in zip(self.spec.metrics, self.effects, strict=True):
            keys = ", ".join(f"{each.key} ({found.shares[each.key]:.0%})" for each in found.leading)
            keys = keys or ("no one parameter" if found.shares else "too little evidence to tell")
            sentences.append(f"What matters to the {metric.name}: {keys}.")
        return " ".join(sentences)

    @cached_property
    def earlier_findings(self) -> list[dict[str, Any]]:
        return earlier_findings(self.spec, self.state)

    @property
    def earlier(self) -> str:
        parts = "; ".join(
            f"{each['name']} {each['verdict']}"
            + ("" if each["correlation"] is None else f" ({each['correlation']:+.2f})")
            for each in self.earlier_findings
        )
        return parts and f"Earlier studies, by how well they foretold the trials' order: {parts}."

    @property
    def failures(self) -> list[str]:
        return failures(self.state.trials)

    @property
    def compute(self) -> dict[str, float]:
        kept = [trial for trial in self.state.rows if trial.state != "LOST"]
        return {
            "cost": sum(t.cost for t in kept),
            "seconds": round(sum(t.seconds for t in kept), 1),
        }

    @property
    def config(self) -> list[tuple[str, str, str, Dimension]]:
        """Each key, with the winner's exact value, the baseline's, and its range."""
        spec, winner = self.spec, self.state.winner
        won = winner.params if winner else {}
        known = spec.starts[winner.baseline_id if winner else 0] if spec.known else {}
        return [
            (key, str(won.get(key, "not used") if winner else ""), str(known.get(key, "")), each)
            for key, each in spec.space.dimensions.items()
        ]

    @property
    def where(self) -> str:
        """An example of `--where`, after a space, or nothing for one objective."""
        if not self.front:
            return ""
        metric, limit = self.spec.others[0], self.front[len(self.front) // 2].others[0]
        comparison = "<=" if metric.direction == "minimize" else ">="
        condition = f"{metric.short} {comparison} {limit!r}".removesuffix(".0")
        return f" --where {shlex.quote(condition)}"

    @property
    def export(self) -> str:
        return f"hpo export{self.flags}{self.where}"

    @property
    def next_steps(self) -> list[str]:
        if self.phase == "running":
            return [f"wait, and then {self.export} -o best.toml"]
        if self.phase in ("finished", "out of time"):
            if self.state.winner:
                return [f"{self.export} -o best.toml"]
            return ["the same `hpo launch` again, with more --trials or wider ranges"]
        return self.resuming

    @property
    def resuming(self) -> list[str]:
        codes = {"objective": " FILE.py:FUNCTION", "command": " STUDY.toml"}
        worker = f"hpo worker{codes.get(self.spec.learner, '')}{self.flags}"
        return ["the same `hpo launch` again, to resume", worker]
