"""Where files go, and whether there is room for them."""

import os
import shutil
from pathlib import Path

import platformdirs

FULL_BYTES = 2**20


def cache_folder() -> Path:
    return platformdirs.user_cache_path("hpo")


def nearest_folder(path: Path) -> Path:
    """`path`, or the closest above it that exists."""
    return next(each for each in (path, *path.absolute().parents) if os.access(each, os.F_OK))


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(nearest_folder(path)).free


def is_full(path: Path) -> bool:
    return free_bytes(path) < FULL_BYTES
