"""The built-in study for a launch that names none."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from hpo.learners.siamese.configs import PAPER_KEYS, default_config, encoder_names
from hpo.study.spec import StudySpec
from oneshot.config.encoders import PINNED
from oneshot.config.schema import NO_ENCODER, Config, Encoder
from oneshot.errors import MissingDataError
from oneshot.nn.encoder_weights import licence, weights_file

IMAGES = "images"
"""The study of the paper's network on a user's images, and the name that any of theirs gets."""
ENCODER = "space.encoder.name"


def for_machine(devices: Sequence[str], cluster_gpus: bool | None = None) -> tuple[str, str]:
    """The name of the study for these devices, and the reason for it."""
    from oneshot.nn.devices import HOST
    from oneshot.nn.gpus import gpu_names

    if (set(devices) != {HOST} and gpu_names()) if cluster_gpus is None else cluster_gpus:
        return "omniglot-gpu", "there is a CUDA device"
    return "omniglot", "the trials run on the CPU"


def for_images(
    images: Path, overrides: Mapping[str, Any], stored: StudySpec | None
) -> tuple[str, str]:
    """The name of the study for these images, and the reason. `stored` is the one to resume."""
    if stored:
        began = (stored.request or {}).get("study")
        return began if isinstance(began, str) else IMAGES, "the stored study began with it"
    encoder = overrides.get(ENCODER, overrides.get("encoder.name"))
    patterns = [f"{prefix}{key}*" for prefix in ("", "space.") for key in PAPER_KEYS.split()]
    patterns += ["recipe", "space.[*]*", "space.batch.*", "search.pruner", "search.max_macs"]
    own = [key for key in overrides if any(fnmatchcase(key, each) for each in patterns)]
    if encoder == NO_ENCODER or (own and not encoder):
        return IMAGES, f"{own[0] if own else 'no encoder'} is asked for"
    from oneshot.data.images.inspection import inspect_dataset

    data = {key: value for key, value in overrides.items() if key.startswith("data.")}
    stats = inspect_dataset(images, Config.of(data).data)
    try:
        for name in () if encoder else PINNED:
            weights_file(Encoder(name=name))
    except MissingDataError as error:
        return IMAGES, f"only the paper's network can be had. {str(error).removesuffix('.')}"
    if len({label for part in stats.split.values() for label in part}) < 10 or not (
        stats.split["test"] or data.get("data.same_classes")
    ):
        return "few-classes", "there are under ten classes"
    if encoder:
        return "encoders", "an encoder was named"
    if overrides.get("image.kind", "drawings" if stats.drawings else "") == "drawings":
        return "drawings", "the images are drawings"
    return "encoders", "the images are photographs"


def licences(spec: StudySpec) -> Iterator[str]:
    """A line for each encoder that a trial may use, but for the default ones."""
    config = default_config(spec.settings)
    for name in (each for each in encoder_names(config, spec.space) if each not in PINNED):
        terms = licence(config.encoder.model_copy(update={"name": name}))
        yield f"The licence of {name}'s weights, and so of its models, is {terms}."
