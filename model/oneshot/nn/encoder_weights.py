"""Finding an encoder's pretrained weights: in the user's file, in our cache, or on the hub."""

import hashlib
import logging
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from hpo.files.disk import cache_folder
from oneshot.config.encoders import PINNED, timm_name
from oneshot.config.schema import Encoder
from oneshot.errors import InputError, MissingDataError

FILE = "model.safetensors"


def check_name(name: str) -> None:
    """timm also takes names that point it at folders and repositories, which a config must not."""
    if name in PINNED:
        return
    import timm

    if not (re.fullmatch(r"[\w.-]+", name) and timm.is_model(name)):
        raise InputError(
            f"encoder.name is {name!r}, which timm does not know: "
            f"use one of `timm.list_models(pretrained=True)`, such as {', '.join(PINNED)}."
        )


def weights_file(encoder: Encoder) -> Path:
    check_name(encoder.name)
    if not encoder.weights:
        return _obtained(encoder.name, cache_folder())
    if not (path := Path(encoder.weights)).is_file() or path.suffix != ".safetensors":
        raise InputError(
            f"encoder.weights is {path}, which is no .safetensors file: check the path."
        )
    return path


def licence(encoder: Encoder) -> str:
    """Of its pretrained weights, as timm records it."""
    if encoder.weights:
        return "your own"
    if encoder.name in PINNED:
        return "apache-2.0"
    import timm

    check_name(encoder.name)
    with suppress(RuntimeError):  # an unknown tag, which fetching the weights names
        return getattr(timm.get_pretrained_cfg(encoder.name), "license", None) or "unknown"
    return "unknown"


def weights_hash(encoder: Encoder) -> str:
    """A default encoder's is known without its file."""
    if encoder.name in PINNED and not encoder.weights:
        return PINNED[encoder.name].sha256
    return _sha256(file := weights_file(encoder), file.stat().st_mtime_ns)


@cache
def _obtained(name: str, folder: Path) -> Path:
    own = folder / "encoders" / f"{name}.safetensors"
    path = own if own.exists() else _downloaded(name, own)
    if name in PINNED and _sha256(path, path.stat().st_mtime_ns) != PINNED[name].sha256:
        raise InputError(
            f"{path.resolve()} is not the weights of {name}, or is damaged: delete it."
        )
    return path


def _downloaded(name: str, own: Path) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, revision = f"timm/{timm_name(name)}", "main"
    if name in PINNED:
        revision = PINNED[name].revision
    else:
        import timm

        try:
            repository = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None) or ""
        except RuntimeError:  # an unknown tag
            repository = ""
        if not repository:
            raise InputError(f"timm has no weights for {name}: give your own as encoder.weights.")
    if isinstance(found := try_to_load_from_cache(repository, FILE, revision=revision), str):
        return Path(found)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return Path(hf_hub_download(repository, FILE, revision=revision))
    except Exception as error:  # the hub's client and its HTTP library each have their own
        cause = type(error.__cause__ or error).__name__
        raise MissingDataError(
            f"The weights of {name} cannot be downloaded ({cause}): to supply them, save "
            f"https://huggingface.co/{repository}/resolve/{revision}/{FILE} as {own}."
        ) from None


@cache
def _sha256(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
