"""Migrations of a study's documents from each earlier format to today's.

Every study of format 1 is of the Siamese network, so this file knows a few of that learner's keys,
as they were then. It works on plain JSON, and must not follow later changes to any class.
"""

from typing import Any

from hpo.files.toml import flatten

Document = dict[str, Any]

_CAUSES = {"its worker was silent": "silence", "it hung": "hang"}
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


def definition(stored: Document, version: int) -> Document:
    stored = _definition1(stored) if version == 1 else stored
    if stored["spec"].get("rules") != 1:  # which format 2 kept for a study that began in format 1
        return stored
    # Its trials ended on one pose, and later ones would win unfairly if they were scored on all.
    settings = stored["spec"]["settings"] | {"search.one_pose": True}
    if settings.get("data.source") == "images":
        settings.setdefault("data.labels", "format-1")
    return stored | {"spec": stored["spec"] | {"settings": settings}}


def trial(stored: Document, version: int) -> Document:
    if version > 2:
        return stored
    stored = _trial1(stored) if version == 1 else stored
    # Without these counts the fitted model would drop its rungs, and take pruning for failure.
    begun, cause = stored["ordinal"] + 1, None
    if stored["state"] == "LOST":
        causes = (each for text, each in _CAUSES.items() if stored["detail"].startswith(text))
        cause = next(causes, "fault")
    return stored | {
        "begun_then": stored.get("begun_then") or [begun] * len(stored["rungs"]),
        "begun_at_end": stored.get("begun_at_end") or begun,
        "cause": cause,
    }


def control(stored: Document, version: int, shown: Any) -> Document:
    """`shown` is the study's user attribute, where alone format 1 kept the winner."""
    if version > 1:
        return stored
    if not (isinstance(shown, dict) and "default_error" in shown):  # its user may have changed it
        return stored | {"learnt": {}, "winner": None}
    values = {"value": shown["error"], "default_value": shown["default_error"]}
    return stored | {"learnt": {}, "winner": shown | values}


def _definition1(stored: Document) -> Document:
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


def _trial1(stored: Document) -> Document:
    # A failure was stored as pruned with an error of 1, and a lost attempt as failed.
    failed = stored["stop"] in ("diverged", "too large", "given up")
    return stored | {
        "state": "FAILED" if failed else "LOST" if stored["state"] == "FAIL" else stored["state"],
        "value": None if failed else stored["error"],
        "first_step": stored["curve"][0][0] if stored["curve"] else None,
        "step": stored["curve"][-1][0] if stored["curve"] else 0,
    }
