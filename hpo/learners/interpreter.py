"""Giving a child Python our import path, without passing that on to the programs that it runs."""

import os
import sys

SAVED = "HPO_PYTHONPATH"


def python_path() -> dict[str, str]:
    """Variables for the child, which calls `restore_python_path` first."""
    ours = os.pathsep.join(map(os.path.abspath, sys.path))
    return {"PYTHONPATH": ours, SAVED: os.environ.get("PYTHONPATH", "")}


def restore_python_path() -> None:
    os.environ.pop("PYTHONPATH", None)
    if saved := os.environ.pop(SAVED, ""):
        os.environ["PYTHONPATH"] = saved
