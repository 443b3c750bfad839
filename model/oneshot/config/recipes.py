"""The two named sets of options. A config starts from one and overrides what it likes.

A key that neither names has the schema's default. The paper gives its best network, but not that
network's rates, momenta or L2 weights, so those of `paper` are ours.
"""

import tomllib
from importlib import resources

from hpo.files.toml import flatten

_FILE = resources.files("oneshot.config").joinpath("format1.toml")
FORMAT1 = {name: flatten(each) for name, each in tomllib.loads(_FILE.read_text("utf-8")).items()}

RECIPES = {name: dict(values) for name, values in FORMAT1.items()}
"""Each one's values today, under their dotted keys. A change goes here, and never in that file."""
