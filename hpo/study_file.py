"""Study files and the built-in studies: finding them, applying `--set`, and checking the result."""

import fnmatch
import random
import tomllib
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from hpo.space import read_space
from hpo.study import Search, Study
from oneshot.config import Config
from oneshot.errors import InputError
from oneshot.shapes import UnbuildableError, macs_per_image
from oneshot.tables import checked, flatten, nest, read_table

FORMAT = 1
STEER_SIZING = "image.kind", "data.split_seed"  # other defaults for a set of images follow these


def built_in_studies() -> dict[str, str]:
    """Each built-in study's text."""
    files = sorted(resources.files("hpo.studies").iterdir(), key=lambda file: file.name[:-5])
    return {
        file.name.removesuffix(".toml"): file.read_text(encoding="utf-8")
        for file in files
        if file.name.endswith(".toml")
    }


def parse_overrides(settings: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` strings. A value is read as TOML, or else taken as a bare word."""
    overrides: dict[str, Any] = {}
    for setting in settings:
        key, equals, text = (piece.strip() for piece in setting.partition("="))
        if not (key and equals and text):
            raise InputError(
                f"--set {setting} is not KEY=VALUE: write it as --set search.epochs=4."
            )
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        overrides |= flatten({key.replace('"', ""): value})
    return overrides


def load_study(
    source: str | Path, overrides: Mapping[str, Any] | None = None, images: Path | None = None
) -> Study:
    """A built-in study by name, or a study file by path, to run on `images` if they are given."""
    values, overrides = flatten(_table(source)), flatten(overrides or {})
    for key, value in overrides.items():
        pattern, _, field = key.rpartition(".")
        if field in ("low", "high", "step"):  # the file's prior may lie outside the new range
            outdated = set(fnmatch.filter(values, f"{pattern}.prior")) - set(overrides)
            values = {name: each for name, each in values.items() if name not in outdated}
        values.pop(key, None)  # to the end, where it also outranks a pattern in [space]
        values[key] = value
    search = checked(Search, nest(_take(values, "search.")), "search.")
    ranges = _take(values, "space.")
    config = _on_images(values, images) if images else Config.of(values)
    space, fixed = read_space(ranges, config)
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
    config = Config.of(defaults | space.changes(inside, Config.of(defaults)))
    study = Study(config=config, search=search, space=space)
    if search.equal_cost and (config.batch.kind != "classes" or _varies_epochs(study)):
        raise InputError(
            "search.equal_cost sets batch.per_epoch, for class batches: set it to false to search "
            "that key or to train on a pair set."
        )
    if not study.admits(study.default_params):
        raise _no_start(study)
    return study


def load_config(
    source: str | Path, overrides: Mapping[str, Any] | None = None, images: Path | None = None
) -> Config:
    """An exported config, or the default config of a study."""
    table, overrides = _table(source), flatten(overrides or {})
    if "space" in table:
        steering = {key: overrides[key] for key in STEER_SIZING if images and key in overrides}
        config = load_study(source, steering, images).config.replace(overrides)
    else:
        table.pop("search", None)
        values = flatten(table) | overrides
        config = _on_images(values, images) if images else Config.of(values)
    macs_per_image(config)  # refuses a network that cannot be built
    return config


def _on_images(values: dict[str, Any], images: Path) -> Config:
    from hpo.sizing import suited
    from oneshot.images.survey import look_at

    values = values | {"data.source": "images", "data.alphabets": "all", "data.drawers": "all"}
    look = look_at(images, Config.of(values).data.split_seed)
    defaults = suited(look, values.get("image.kind"))
    if values.get("recipe") == "paper":
        defaults = {"image.kind": defaults["image.kind"]}
    return Config.of(defaults | values)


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


def _take(values: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {k.removeprefix(prefix): values.pop(k) for k in list(values) if k.startswith(prefix)}


def _varies_epochs(study: Study) -> bool:
    return not {"batch.kind", "batch.per_epoch"}.isdisjoint(study.space.dimensions)


def _no_start(study: Study) -> InputError:
    """Why the default config cannot be the first trial."""
    try:
        macs, cap = macs_per_image(study.config), study.search.max_macs
        cause = (
            f"it costs {macs:,} MACs an image, over search.max_macs = {cap:,.0f}: raise the cap."
        )
    except UnbuildableError as error:
        cause = str(error)
    generator, dimensions = random.Random(0), study.space.dimensions
    for attempt in range(2000):
        reach = attempt / 2000  # from the smallest corner outwards
        if study.admits(
            {key: d.value(reach * generator.random()) for key, d in dimensions.items()}
        ):
            return InputError(f"The study's default config cannot be trained, because {cause}")
    return InputError(f"The space holds no network that can be trained. In its default, {cause}")
