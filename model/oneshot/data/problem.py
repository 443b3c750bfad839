"""All the data that a training can reach. The test part is not in it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from oneshot.config import Config
from oneshot.data import omniglot
from oneshot.data.glyphs import glyph_part
from oneshot.data.parts import Part, Pool
from oneshot.errors import InputError


@dataclass(frozen=True)
class Problem:
    train: Pool
    validation: Part

    @property
    def fingerprint(self) -> str:
        """Equal for two machines exactly when they hold the same drawings."""
        return hashlib.sha256((self.train.digest + self.validation.digest).encode()).hexdigest()[
            :16
        ]


def load_problem(config: Config, data: Path | None = None) -> Problem:
    """The config's data, from the folder `data` or else from the user's cache."""
    options = config.data
    if options.source == "glyphs":
        if (options.alphabets, options.drawers) != ("all", "all"):
            raise InputError(
                'Glyphs have no subsets: set data.alphabets and data.drawers to "all".'
            )
        return Problem(glyph_part("train", config.image).pool(), glyph_part("validation", config.image))
    train = omniglot.train_part(config.image, data)
    validation = omniglot.validation_part(config.image, data)
    if options.alphabets != "all":
        train = train.with_groups(omniglot.MINIMAL[options.alphabets])
    if options.drawers == "paper":
        train = train.with_drawers(omniglot.PAPER_DRAWERS["train"])
        validation = validation.with_drawers(omniglot.PAPER_DRAWERS["validation"])
    return Problem(train.pool(), validation)
