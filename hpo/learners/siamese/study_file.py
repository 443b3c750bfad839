"""Study files and the built-in studies: finding them, applying `--set`, and checking the result."""

import fnmatch
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from hpo.errors import InputError
from hpo.files.toml import checked, flatten, nest, read_table
from hpo.learners.siamese.configs import KIND, ONE_POSE, SiameseSearch, TrialConfigs, siamese_spec
from hpo.learners.siamese.patches import in_whole_patches
from hpo.study.overrides import take, with_overrides
from hpo.study.space import Choice, Space
from hpo.study.space_file import read_space
from hpo.study.spec import StudySpec
from hpo.study.stages import read_stages
from oneshot.config.formats import stored_config
from oneshot.config.schema import Config
from oneshot.config.shapes import macs_per_image

FORMAT = 1
PINS = "data.validation_classes", "data.test_classes"
# Other defaults follow these.
STEER_SIZING = "image.kind", "data.split_seed", "data.labels", "data.same_classes"
# Trials are compared with each other, so these cannot differ between them.
SHARED = "recipe data.* validation.* scoring.* training.epochs training.seed training.capture"


def built_in_studies() -> dict[str, str]:
    """Each built-in study's text."""
    files = sorted(resources.files("hpo.studies").iterdir(), key=lambda file: file.name[:-5])
    return {
        file.name.removesuffix(".toml"): file.read_text(encoding="utf-8")
        for file in files
        if file.name.endswith(".toml")
    }


def load_study(
    source: str | Path,
    overrides: Mapping[str, Any] | None = None,
    images: Path | None = None,
    stored: StudySpec | None = None,
) -> StudySpec:
    """A built-in study by name, or a study file by path, to run on `images` if they are given.

    The command that launched `stored` gives `stored`, however built-in studies, recipes and the
    defaults for a set of images have changed since.
    """
    overrides, built_in = flatten(overrides or {}), str(source) in built_in_studies()
    table = _table(source)
    request = {
        "study": str(source) if built_in else table,
        "set": overrides,
        "images": images is not None,
    }
    stored = stored if stored and stored.learner == KIND else None
    if stored and stored.request == request:
        return stored
    earlier = TrialConfigs(stored).default.flat() if stored else {}
    if stored and stored.request is None:  # of format 1
        spec = _resolve(_as_format1_read_it(str(source), table), overrides, images, False, earlier)
    else:
        spec = _resolve(table, overrides, images, built_in)
    # A key that is newer than `stored` is no difference while it has the value that it had then.
    newer = earlier.keys() - stored.settings.keys() if stored else set()
    settings = {k: v for k, v in spec.settings.items() if k not in newer or v != earlier[k]}
    settings |= {ONE_POSE: True} if stored and ONE_POSE in stored.settings else {}
    return spec.model_copy(update={"request": request, "settings": settings})


def load_config(
    source: str | Path, overrides: Mapping[str, Any] | None = None, images: Path | None = None
) -> Config:
    """An exported config, or the default config of a study."""
    table, overrides = _table(source), flatten(overrides or {})
    if "data.split_seed" in overrides:  # which asks for another split
        overrides = {key: [] for key in PINS} | overrides
    if "space" in table:
        given = [key for key in STEER_SIZING if images and key in overrides]
        steering: dict[str, Any] = {key: overrides[key] for key in given}
        config = TrialConfigs(load_study(source, steering, images)).default.replace(overrides)
    else:
        values = {key: value for key, value in table.items() if key not in ("search", "stages")}
        config = _config(flatten(values) | overrides, images, built_in=False)
    if not config.pretrained:
        macs_per_image(config)  # refuses a network that cannot be built
    return config


def _resolve(
    table: Mapping[str, Any],
    overrides: Mapping[str, Any],
    images: Path | None,
    built_in: bool,
    earlier: Mapping[str, Any] | None = None,
) -> StudySpec:
    values = with_overrides(flatten(table), overrides)
    values = in_whole_patches(values) if built_in else values
    written = nest(take(values, "search."))
    ranges, stages = take(values, "space."), values.pop("stages", [])
    config = _config(values, images, built_in, earlier, pin=not earlier)
    space, fixed = read_space(ranges, _searchable(config, ranges))
    space = space.model_copy(update={"stages": read_stages(stages, space, fixed)})
    if space.stages:
        known = 1 + any(each.prior is not None for each in space.dimensions.values())
        trials = known + sum(stage.trials for stage in space.stages)
        written = {"trials": trials, "pruner": "halving"} | written
    search = checked(SiameseSearch, written, "search.")
    _check_space(space, config)
    defaults = config.replace(fixed).flat()
    inside = {key: each.nearest(defaults[key]) for key, each in space.dimensions.items()}
    # A default moves to fit a range. One that was asked for by name must not do so unseen.
    asked = overrides if any(key.startswith("space.") for key in overrides) else values
    for key in inside.keys() & asked.keys():
        if inside[key] != defaults[key]:
            raise InputError(
                f"{key} is {defaults[key]!r}, which is not a value that the study searches: "
                f"change its range in [space], or fix it with space.{key} in place of {key}."
            )
    config = Config.of(defaults | space.with_ties(inside, defaults))
    varies_epochs = not {"batch.kind", "batch.per_epoch"}.isdisjoint(space.dimensions)
    if search.equal_cost and (config.batch.kind != "classes" or varies_epochs):
        raise InputError(
            "search.equal_cost sets batch.per_epoch, for class batches: set it to false to search "
            "that key or to train on a pair set."
        )
    _check_search(search, space, config)
    spec = siamese_spec(config, search, space)
    if not TrialConfigs(spec).is_feasible({}):
        raise InputError(
            f"The default config costs {macs_per_image(config):,} MACs an image, over "
            f"search.max_macs = {search.max_macs:,.0f}: raise the cap."
        )
    return spec


def _searchable(config: Config, ranges: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that patterns may match, with their values: an encoder's only if it is used."""
    encoders = config.pretrained or any(key.startswith("encoder.") for key in ranges)
    tunes = config.encoder.tune != "nothing" or any(k.startswith("encoder.tune") for k in ranges)
    unused = (() if encoders else ("encoder.",)) + (() if tunes else ("stage1.", "stage2."))
    return {key: value for key, value in config.flat().items() if not key.startswith(unused)}


def _check_search(search: SiameseSearch, space: Space, config: Config) -> None:
    if space.stages and search.pruner == "pause":
        raise InputError(
            'A search in stages cannot pause: set search.pruner to "halving" or "none".'
        )
    if search.folds > 1 and config.data.source != "images":
        raise InputError("search.folds is for your own images: give --images PATH, or set it to 1.")
    if config.encoder.weights and "encoder.name" in space.dimensions:
        raise InputError("encoder.weights are of one encoder: name it with --encoder.")


def _check_space(space: Space, config: Config) -> None:
    for key in (*space.dimensions, *space.ties):
        if any(fnmatch.fnmatchcase(key, shared) for shared in SHARED.split()):
            raise InputError(f"{key} must be the same for every trial: move it out of [space].")
    for key, each in space.dimensions.items():
        for value in each.choices if isinstance(each, Choice) else (each.low, each.high):
            config.replace({key: value})


def _config(
    values: dict[str, Any],
    images: Path | None,
    built_in: bool,
    earlier: Mapping[str, Any] | None = None,
    pin: bool = False,
) -> Config:
    """The whole config: with today's recipes if `built_in`, or else those of the file's format.

    `earlier` holds defaults that were once chosen for these images, and are to be kept. With `pin`,
    the config names its held-out classes, so that they keep their parts if the set grows.
    """
    complete = Config.of if built_in else stored_config
    if images is None:
        return complete(values)
    from hpo.learners.siamese.auto_config import auto_config
    from oneshot.data.images.inspection import inspect_dataset

    values = values | {"data.source": "images", "data.alphabets": "all", "data.drawers": "all"}
    values = ({"data.labels": earlier["data.labels"]} if earlier else {}) | values
    stats = inspect_dataset(images, (given := complete(values)).data)
    defaults = auto_config(stats, values.get("image.kind"), given.pretrained)
    if values.get("recipe") == "paper":
        defaults = {key: defaults[key] for key in ("image.kind", "image.white")}
    if pin:
        values |= dict(zip(PINS, (stats.split["validation"], stats.split["test"]), strict=True))
    return complete({key: (earlier or defaults)[key] for key in defaults} | values)


def _table(source: str | Path) -> dict[str, Any]:
    built_in = built_in_studies()
    if str(source) in built_in:
        table = tomllib.loads(built_in[str(source)])
        del table["format"]
    elif Path(source).exists():
        table = read_table(Path(source), FORMAT)
    else:
        raise InputError(
            f"{source} is neither a file nor a built-in study: use one of {', '.join(built_in)}."
        )
    table.pop("origin", None)
    return table


def _as_format1_read_it(source: str, table: Mapping[str, Any]) -> dict[str, Any]:
    """The study's values, with that format's built-in studies and its default pruner."""
    file = resources.files("hpo.learners.siamese").joinpath("format1.toml")
    table = tomllib.loads(file.read_text(encoding="utf-8")).get(source, table)
    return {"search.pruner": "halving"} | flatten(table)
