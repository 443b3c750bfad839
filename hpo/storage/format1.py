"""Migrations of a study's documents from format 1 to format 2.

Every study of format 1 is of the Siamese network, so this file knows a few of that learner's keys,
as they were then. It works on plain JSON, and must not follow later changes to any class.
"""

from typing import Any

from hpo.tables import flatten

_METRIC = {
    "task": "up to 20-way one-shot, on the validation classes",
    "name": "validation error",
    "key": "error",
    "direction": "minimize",
    "bounds": [0.0, 1.0],
    "percent": True,
    "step": "epoch",
    "cost": "MACs × images",
}
_FAMILIES = "learning_rate", "momentum", "l2"
_STRUCTURAL = "size", "filters", "width", "convolutions", "padding", "final_pool"


def definition(stored: dict[str, Any]) -> dict[str, Any]:
    config, search, space = (stored["study"][part] for part in ("config", "search", "space"))
    values, keys = flatten(config), space["dimensions"]
    families = {key: field for key in keys if (field := key.partition(".")[2]) in _FAMILIES}
    structural = [key for key in keys if key.endswith(_STRUCTURAL)]
    spec = {
        "learner": "siamese",
        "settings": values | {f"search.{key}": search[key] for key in ("max_macs", "equal_cost")},
        "description": f"The objective is the one-shot error on `{values['data.source']}`.",
        "metric": _METRIC,
        "search": search,
        "rules": 1,
        "steps": min(search["epochs"], values["training.epochs"]),
        "space": space | {"families": families, "structural": structural, "priors": {}},
        "baseline": {key: values[key] for key in keys},
    }
    return stored | {"spec": spec}


def control(stored: dict[str, Any], winner: Any) -> dict[str, Any]:
    """The winner was kept only in the study's user attribute, which its user may have changed."""
    stored = stored | {"learnt": {"dimensions": {}}}
    if not (isinstance(winner, dict) and "default_error" in winner):
        return stored | {"winner": None}
    values = {"value": winner["error"], "default_value": winner["default_error"]}
    return stored | {"winner": winner | values}


def trial(stored: dict[str, Any]) -> dict[str, Any]:
    """A failure was stored as pruned with an error of 1, and a lost attempt as failed."""
    failed = stored["stop"] in ("diverged", "too large", "given up")
    return stored | {
        "state": "FAILED" if failed else "LOST" if stored["state"] == "FAIL" else stored["state"],
        "value": None if failed else stored["error"],
        "first_step": stored["curve"][0][0] if stored["curve"] else None,
        "step": stored["curve"][-1][0] if stored["curve"] else 0,
    }
