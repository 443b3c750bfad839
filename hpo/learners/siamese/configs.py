"""A Siamese study's spec, and the configs that its parameters stand for."""

from collections.abc import Mapping
from typing import cast

from pydantic import Field

from hpo.study.metric import Metric
from hpo.study.space import Choice, Space, Value
from hpo.study.spec import Search, StudySpec
from oneshot.config.formats import stored_config
from oneshot.config.schema import CONVOLUTIONS, LAYERS, MAX_STEPS_PER_EPOCH, WAYS, Config, Layer
from oneshot.config.shapes import UnbuildableError, cost_per_epoch, cost_per_step, macs_per_image

KIND = "siamese"
METRIC = Metric(
    name="validation error",
    key="error",
    bounds=(0.0, 1.0),
    percent=True,
    step="epoch",
    cost="MACs × images",
)
DATA = {"omniglot": "Omniglot's characters", "glyphs": "generated glyphs", "images": "your images"}
POSES = (
    " Curves are scored in one pose, and a trial's end as its saved model is, in every turn and "
    "mirror image that it trained on, which is usually lower."
)
STRUCTURAL = "size", "filters", "width", "convolutions", "padding", "final_pool"


class SiameseSearch(Search):
    """A study file's `[search]`."""

    epochs: int = Field(default=128, ge=1, description="the longest trial")
    max_macs: float | None = Field(
        default=None, gt=0, description="the most multiply-accumulates to embed one image"
    )
    equal_cost: bool = Field(
        default=False, description="give a costlier network fewer steps an epoch"
    )


def siamese_spec(config: Config, search: SiameseSearch, space: Space) -> StudySpec:
    values, keys = config.flat(), space.dimensions
    own = {"search.max_macs": search.max_macs, "search.equal_cost": search.equal_cost}
    families = {f"{layer}.{field}": field for layer in LAYERS for field in Layer.model_fields}
    families |= {f"{layer}.filters": "width" for layer in CONVOLUTIONS}
    hints = {
        "families": {key: families[key] for key in keys if key in families},
        "structural": [key for key in keys if key.endswith(STRUCTURAL)],
    }
    cap = f" No network costs over {search.max_macs:,.0f} MACs an image." if search.max_macs else ""
    return StudySpec(
        learner=KIND,
        settings=values | own,
        description=f"The data are {DATA[config.data.source]}, and the recipe is "
        f"`{config.recipe}`. The objective is the one-shot error on validation classes, which no "
        f"trial trains on: given one image each of up to {WAYS} classes, how often a new image is "
        f"matched wrongly. Among {WAYS}, guessing is wrong {1 - 1 / WAYS:.0%} of the time. "
        "Compute is counted in MACs × images: the multiply-accumulates to embed one image, times "
        f"the images trained on.{cap}{POSES * config.scoring.poses}",
        metric=METRIC,
        search=Search(**{key: getattr(search, key) for key in Search.model_fields}),
        steps=min(search.epochs, config.training.epochs),
        space=space.model_copy(update=hints),
        baseline={key: values[key] for key in keys},
    )


class TrialConfigs:
    def __init__(self, spec: StudySpec) -> None:
        self.spec, settings = spec, dict(spec.settings)
        self.max_macs: float | None = settings.pop("search.max_macs")
        self.equal_cost: bool = settings.pop("search.equal_cost")
        self.epochs = cast(int, spec.steps)
        self.default = stored_config(settings)
        """The default config, at the retraining budget."""

    @property
    def most_demanding(self) -> Config:
        """The default config with the most classes that a trial may want in a batch."""
        if (span := self.spec.space.dimensions.get("batch.classes")) is None:
            return self.default
        most = max(cast(list[int], span.choices)) if isinstance(span, Choice) else span.high
        return self.default.replace({"batch.classes": most})

    def retraining(self, params: Mapping[str, Value], seed: int) -> Config:
        """The config that `params` stand for, at full length."""
        config = self._with({**params, "training.seed": seed})
        if not self.equal_cost:
            return config
        steps = round(cost_per_epoch(self.default) / cost_per_step(config))
        return config.replace({"batch.per_epoch": min(max(1, steps), MAX_STEPS_PER_EPOCH)})

    def trial(self, params: Mapping[str, Value], seed: int) -> Config:
        """The same config cut short: a trial is the start of its own retraining."""
        return self.retraining(params, seed).replace({"training.epochs": self.epochs})

    def is_feasible(self, params: Mapping[str, Value]) -> bool:
        """Whether the network can be built and is within the cost cap."""
        try:
            macs = macs_per_image(self._with(params))
        except UnbuildableError:
            return False
        return self.max_macs is None or macs <= self.max_macs

    def _with(self, params: Mapping[str, Value]) -> Config:
        space = self.spec.space
        return self.default.replace(
            space.with_ties(params, self.default.flat() if space.ties else {})
        )
