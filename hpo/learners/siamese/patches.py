"""A built-in study's sizes, for a named transformer whose patches do not tile them."""

import re
from typing import Any

from hpo.files.toml import flatten

SIZE, SPAN = "encoder.size", "space.encoder.size"


def in_whole_patches(values: dict[str, Any]) -> dict[str, Any]:
    """`values` are a study file's, by dotted key."""
    name = values.get("space.encoder.name", values.get("encoder.name"))
    found = re.search(r"_patch(\d+)", str(name))
    if not found or values.get(f"{SPAN}.step", 0) % (patch := int(found[1])) == 0:
        return values

    def rounded(size: int) -> int:
        return max(round(size / patch), 1) * patch

    def stage(table: dict[str, Any]) -> dict[str, Any]:
        grid = flatten(table.get("grid", {}))
        sizes = {SIZE: list(dict.fromkeys(map(rounded, grid[SIZE])))} if SIZE in grid else {}
        return table | {"grid": grid | sizes}

    sizes = {key: rounded(values[key]) for key in (SIZE, f"{SPAN}.low", f"{SPAN}.high")}
    return values | sizes | {f"{SPAN}.step": patch, "stages": list(map(stage, values["stages"]))}
