"""Which earlier studies helped."""

from typing import Any

from hpo.study.spec import StudySpec
from hpo.study.state import StudyState

LEAST_TRIALS = 5  # fewer say too little of any study
HELPS = 0.2  # the least rank correlation that counts as help


def earlier_findings(spec: StudySpec, state: StudyState) -> list[dict[str, Any]]:
    """For each: how well it foretold the order of this study's trials, and what came of that."""
    if not spec.earlier:
        return []
    from hpo.samplers.gp.model import CurveModel  # SciPy is slow to import

    model = CurveModel(spec)
    curves = [each for each in model.curves(state.trials) if each.levels]
    found: dict[int, float] = {}
    if model.transfer and len(curves) >= LEAST_TRIALS:
        agreement, _ = model.transfer.agreement(model.points([c.config_id for c in curves]), curves)
        found = dict(zip(map(id, model.transfer.studies), agreement.tolist(), strict=True))

    def verdict(correlation: float | None) -> str:
        if correlation is None:
            return "is untested" if len(curves) < LEAST_TRIALS else "had no key in common"
        if abs(correlation) <= HELPS:
            return "did not help"
        return "helped" if correlation > 0 else "misled"

    pairs = [(each.name, found.get(id(each))) for each in spec.earlier]
    pairs.sort(key=lambda pair: -(pair[1] or 0))
    return [{"name": name, "correlation": r, "verdict": verdict(r)} for name, r in pairs]
