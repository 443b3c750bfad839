"""Where files go, and whether there is room for them."""

import os
import shutil
from pathlib import Path

import platformdirs

from hpo.errors import InputError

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


def refuse_occupied(folder: Path, flag: str) -> None:
    """Refuse a folder for a model that holds anything, or cannot be made."""
    if folder.exists() and not (folder.is_dir() and folder.name and not any(folder.iterdir())):
        raise InputError(f"{folder} already exists: give {flag} a new folder, or delete that one.")
    parent = nearest_folder(folder.absolute().parent)
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write in {parent}: give {flag} another folder.")
