"""Study files and the built-in studies: finding them, applying `--set`, and checking the result."""

import fnmatch
import random
import tomllib
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from hpo.errors import InputError
from hpo.learners.siamese.configs import KIND, SiameseSearch, TrialConfigs, siamese_spec
from hpo.study.overrides import take, with_overrides
from hpo.study.space import Choice, Space
from hpo.study.space_file import read_space
from hpo.study.spec import StudySpec
from hpo.tables import checked, flatten, nest, read_table
from oneshot.config.formats import stored_config
from oneshot.config.schema import Config
from oneshot.config.shapes import UnbuildableError, macs_per_image

FORMAT = 1
FORMAT1_SEARCH = {"sampler": "gp", "pruner": "ladder"}  # what its studies had by default
STEER_SIZING = "image.kind", "data.split_seed"  # other defaults for a set of images follow these
# Trials are compared with each other, so these cannot differ between them.
SHARED = (
    "recipe",
    "data.*",
    "validation.*",
    "training.epochs",
    "training.seed",
    "training.capture",
    "scoring.*",
)


def built_in_studies() -> dict[str, str]:
    """Each built-in study's text."""
    files = sorted(resources.files("hpo.studies").iterdir(), key=lambda file: file.name[:-5])
    return {
        file.name.removesuffix(".toml"): file.read_text(encoding="utf-8")
        for file in files
        if file.name.endswith(".toml")
    }


def default_study(
    devices: Sequence[str], images: Path | None = None, cluster_gpus: bool | None = None
) -> tuple[str, str]:
    """The built-in study for this data and machine, and the reason."""
    if images:
        return "images", "--images was given"
    from oneshot.nn.devices import HOST, gpu_names

    if (set(devices) != {HOST} and gpu_names()) if cluster_gpus is None else cluster_gpus:
        return "omniglot-gpu", "there is a CUDA device"
    return "omniglot", "the trials run on the CPU"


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
        table = _format1_studies().get(str(source), table)
        spec = _resolve(table, overrides, images, False, earlier, FORMAT1_SEARCH)
    else:
        spec = _resolve(table, overrides, images, built_in)
    # A key that is newer than `stored` is no difference while it has the value that it had then.
    newer = earlier.keys() - stored.settings.keys() if stored else set()
    settings = {k: v for k, v in spec.settings.items() if k not in newer or v != earlier[k]}
    rules = (stored or spec).rules
    return spec.model_copy(update={"request": request, "settings": settings, "rules": rules})


def load_config(
    source: str | Path, overrides: Mapping[str, Any] | None = None, images: Path | None = None
) -> Config:
    """An exported config, or the default config of a study."""
    table, overrides = _table(source), flatten(overrides or {})
    if "space" in table:
        steering = {key: overrides[key] for key in STEER_SIZING if images and key in overrides}
        config = TrialConfigs(load_study(source, steering, images)).default.replace(overrides)
    else:
        table.pop("search", None)
        config = _config(flatten(table) | overrides, images, built_in=False)
    macs_per_image(config)  # refuses a network that cannot be built
    return config


def _resolve(
    table: Mapping[str, Any],
    overrides: Mapping[str, Any],
    images: Path | None,
    built_in: bool,
    earlier: Mapping[str, Any] | None = None,
    search_defaults: Mapping[str, Any] | None = None,
) -> StudySpec:
    values = with_overrides(flatten(table), overrides)
    written = {**(search_defaults or {}), **nest(take(values, "search."))}
    search = checked(SiameseSearch, written, "search.")
    ranges = take(values, "space.")
    config = _config(values, images, built_in, earlier)
    space, fixed = read_space(ranges, config.flat())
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
    spec = siamese_spec(config, search, space)
    if not (configs := TrialConfigs(spec)).is_feasible({}):
        raise _no_start(configs)
    return spec


def _check_space(space: Space, config: Config) -> None:
    for key in (*space.dimensions, *space.ties):
        if any(fnmatch.fnmatchcase(key, shared) for shared in SHARED):
            raise InputError(f"{key} must be the same for every trial: move it out of [space].")
    for key, each in space.dimensions.items():
        for value in each.choices if isinstance(each, Choice) else (each.low, each.high):
            config.replace({key: value})


def _config(
    values: dict[str, Any],
    images: Path | None,
    built_in: bool,
    earlier: Mapping[str, Any] | None = None,
) -> Config:
    """A built-in study has today's recipes, and a file those of its format.

    `earlier` holds defaults that were once chosen for these images, and are to be kept.
    """
    complete = Config.of if built_in else stored_config
    if images is None:
        return complete(values)
    from hpo.learners.siamese.auto_config import auto_config
    from oneshot.data.images.inspection import inspect_dataset

    values = values | {"data.source": "images", "data.alphabets": "all", "data.drawers": "all"}
    stats = inspect_dataset(images, complete(values).data.split_seed)
    defaults = auto_config(stats, values.get("image.kind"))
    if values.get("recipe") == "paper":
        defaults = {"image.kind": defaults["image.kind"]}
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


def _format1_studies() -> dict[str, Any]:
    file = resources.files("hpo.learners.siamese").joinpath("format1.toml")
    return tomllib.loads(file.read_text(encoding="utf-8"))


def _no_start(configs: TrialConfigs) -> InputError:
    """Why the default config cannot be the first trial."""
    try:
        macs, cap = macs_per_image(configs.default), configs.max_macs
        cause = (
            f"it costs {macs:,} MACs an image, over search.max_macs = {cap:,.0f}: raise the cap."
        )
    except UnbuildableError as error:
        cause = str(error)
    generator, dimensions = random.Random(0), configs.spec.space.dimensions
    for attempt in range(2000):
        reach = attempt / 2000  # from the smallest corner outwards
        if configs.is_feasible(
            {key: d.value(reach * generator.random()) for key, d in dimensions.items()}
        ):
            return InputError(f"The study's default config cannot be trained, because {cause}")
    return InputError(f"The space holds no network that can be trained. In its default, {cause}")
