"""Finding a public data file in the data folder, or fetching it there."""

import socket
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from pathlib import Path

from hpo.files.atomic import atomic
from hpo.files.disk import cache_folder
from oneshot.errors import MissingDataError

TIMEOUT_SECONDS = 10

_OMNIGLOT = "https://raw.githubusercontent.com/brendenlake/omniglot/master/python"
_LAKE_RUNS = f"{_OMNIGLOT}/one-shot-classification"
_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist"


@dataclass(frozen=True)
class Download:
    folder: str
    name: str
    site: str
    md5: str


_omniglot = partial(Download, "omniglot")
BACKGROUND = _omniglot("images_background.zip", _OMNIGLOT, "68d2efa1b9178cc56df9314c21c6e718")
EVALUATION = _omniglot("images_evaluation.zip", _OMNIGLOT, "6b91aef0f799c5bb55b94e3f2daec811")
RUNS = _omniglot("all_runs.zip", _LAKE_RUNS, "e8996daecdf12afeeb4a53a179f06b19")
DIGITS = Download("mnist", "t10k-images-idx3-ubyte.gz", _MNIST, "9fb629c4189551a2d022fa330f9573f3")
LABELS = Download("mnist", "t10k-labels-idx1-ubyte.gz", _MNIST, "ec29112dd5afa0611ce80d1b7f02629c")
DOWNLOADS = (BACKGROUND, EVALUATION, RUNS, DIGITS, LABELS)


def data_folder(data: Path | None) -> Path:
    return data or cache_folder() / "data"


def find(file: Download, data: Path | None) -> Path | None:
    """The archive, or what it unpacks to, if either is there."""
    archive = data_folder(data) / file.folder / file.name
    return next((path for path in (archive, archive.with_suffix("")) if path.exists()), None)


def obtain(file: Download, data: Path | None) -> Path:
    """`find`, or else download. Only a download must match the checksum: users repack theirs."""
    if found := find(file, data):
        return found
    from torchvision.datasets.utils import download_url  # a second to import, and rarely needed

    archive = data_folder(data) / file.folder / file.name
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(TIMEOUT_SECONDS)  # download_url has no time-out of its own
    try:
        with atomic(archive) as draft:
            download_url(f"{file.site}/{file.name}", draft.parent, draft.name, file.md5)
    except (OSError, HTTPException, RuntimeError) as error:
        is_checksum = isinstance(error, RuntimeError)  # which is all that download_url raises so
        cause = "wrong checksum" if is_checksum else getattr(error, "reason", error)
        wanted = [each for each in DOWNLOADS if each.folder == file.folder and not find(each, data)]
        raise MissingDataError(
            f"{file.name} is not in {archive.parent} and the download failed ({cause}): put "
            f"{', '.join(f'{each.site}/{each.name}' for each in wanted)} there, zipped or not."
        ) from None
    finally:
        socket.setdefaulttimeout(before)
    return archive
