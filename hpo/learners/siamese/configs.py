"""A Siamese study's spec, and the configs that its parameters stand for."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal, cast

from pydantic import Field, field_validator

from hpo.files.toml import as_list
from hpo.study.metric import Metric
from hpo.study.space import Choice, Space, Value
from hpo.study.spec import Search, StudySpec
from oneshot.config import schema
from oneshot.config.formats import stored_config
from oneshot.config.schema import LAYERS, NO_ENCODER, WAYS, Config, Layer
from oneshot.config.shapes import UnbuildableError, cost_per_step, macs_per_image, steps_per_epoch

KIND = "siamese"
ONE_POSE = "search.one_pose"
"""The setting of a study whose trials end on one pose, and not as their saved models score."""
EXPONENT = "search.cost_exponent"
METRIC = Metric(
    name="validation error",
    key="error",
    bounds=(0.0, 1.0),
    percent=True,
    step="epoch",
    cost="MACs × images",
)
COSTS = {
    "macs": Metric(name="MACs an image", key="macs", whole=True),
    "weights": Metric(name="number of weights", key="weights", whole=True),
    "latency": Metric(name="latency in ms", key="latency"),
}
DATA = {"omniglot": "Omniglot's characters", "glyphs": "generated glyphs", "images": "your images"}
POSES = (
    " Curves are scored in one pose, and a trial's end as its saved model is, in every turn and "
    "mirror image that it trained on, which is usually lower."
)
COMPUTE = (
    " Compute is counted in MACs × images: the multiply-accumulates to embed one image, times the "
    "images trained on."
)
FOLDS = (
    " Each step is a fold: other classes are held out, and the config is fitted again. A curve is "
    "the mean over the folds so far, and a trial's model is that of its first."
)
NEW_CLASSES = (
    "The objective is the one-shot error on validation classes, which no trial trains on: given "
    f"one image each of up to {WAYS} classes, how often a new image is matched wrongly. Among "
    f"{WAYS}, guessing is wrong {1 - 1 / WAYS:.0%} of the time."
)
SAME_CLASSES = "The objective is how often a picture of a day that no trial trains on is misnamed."
PAPER_KEYS = (
    "conv?.* fc.* network.* distortion.* image.size "
    "batch.spliced batch.confused batch.turns batch.mirrors"
)
"""Those that a pretrained encoder has no use for."""
STRUCTURAL = "size", "filters", "width", "convolutions", "padding", "final_pool"


class SiameseSearch(Search):
    """A study file's `[search]`."""

    epochs: int = Field(default=128, ge=1, description="the longest trial")
    folds: int = Field(
        default=1, ge=1, le=20, description="images: score each trial on so many sets of classes"
    )
    max_macs: float | None = Field(
        default=None, gt=0, description="the most that the paper's network may take for an image"
    )
    equal_cost: bool = Field(
        default=False, description="give a costlier network fewer steps an epoch"
    )
    cost_exponent: float = Field(
        default=1.0, ge=0, le=1, description="in a trial, they fall with this power of its cost"
    )
    priors: bool = Field(
        default=True, description="false ignores them, and does not try the default config"
    )
    also: list[Literal["macs", "weights", "latency"]] = Field(
        default=[], description="further objectives: macs, weights, latency"
    )

    _listed = field_validator("also", mode="before")(as_list)


def siamese_spec(config: Config, search: SiameseSearch, space: Space) -> StudySpec:
    values, keys = config.flat(), space.dimensions
    own = {"search.max_macs": search.max_macs, "search.equal_cost": search.equal_cost}
    own |= {EXPONENT: search.cost_exponent} if search.cost_exponent != 1 else {}
    if not search.priors:
        keys = {k: d.model_copy(update={"prior": None, "spread": None}) for k, d in keys.items()}
    folded = search.folds > 1
    own |= {"search.epochs": search.epochs} if folded else {}
    families = {f"{layer}.{field}": field for layer in LAYERS for field in Layer.model_fields}
    families |= {f"{layer}.filters": "width" for layer in schema.CONVOLUTIONS}
    hints: dict[str, Any] = {
        "families": {key: families[key] for key in keys if key in families},
        "structural": [key for key in keys if key.endswith(STRUCTURAL)],
    }
    cap = f" No network costs over {search.max_macs:,.0f} MACs an image." if search.max_macs else ""
    conditions = _conditions(config, space)
    metric: dict[str, str | None] = {"task": task(config)}
    compute = COMPUTE
    if config.pretrained or "encoder.name" in keys:  # trials share their features
        metric, compute = metric | {"cost": None}, ""
    if folded:
        metric, compute = metric | {"step": "fold"}, compute + FOLDS
    # A key that the default config does not use starts from its value there all the same.
    starts = {
        key: each.model_copy(update={"prior": values[key]})
        for key, each in keys.items()
        if key in conditions and each.prior is None
    }
    space = space.model_copy(update=hints | {"conditions": conditions, "dimensions": keys | starts})
    objective = SAME_CLASSES if config.data.same_classes else NEW_CLASSES
    return StudySpec(
        learner=KIND,
        settings=values | own,
        description=f"The data are {DATA[config.data.source]}, and the recipe is "
        f"`{config.recipe}`. {objective}"
        f"{compute}{cap}{POSES if config.scoring.poses and not config.pretrained else ''}",
        metric=METRIC.model_copy(update=metric),
        others=[COSTS[key] for key in dict.fromkeys(search.also)],
        search=Search(**{key: getattr(search, key) for key in Search.model_fields}),
        steps=search.folds if folded else min(search.epochs, config.training.epochs),
        space=space,
        baseline=space.active({key: values[key] for key in keys}) if search.priors else None,
    )


def task(config: Config) -> str:
    """What its validation error is measured on."""
    if config.data.same_classes:
        return "naming your classes in pictures of another day"
    classes, own = len(config.data.validation_classes), config.data.source == "images"
    ways = f"{'up to ' * (own and not classes)}{min(classes or WAYS, WAYS)}-way"
    return f"{ways} one-shot, on the validation classes"


def _conditions(config: Config, space: Space) -> dict[str, dict[str, list[Value]]]:
    """Which keys are of use only with some values of others. Each follows those that it needs."""
    keys, found = space.dimensions, dict[str, dict[str, list[Value]]]()

    def need(patterns: str, parent: str, values: list[Value]) -> None:
        for key in keys if parent in keys else ():
            if key != parent and any(fnmatchcase(key, each) for each in patterns.split()):
                found.setdefault(key, {})[parent] = values

    tuning = "encoder.tune" in keys or config.encoder.tune != "nothing"
    need(f"{PAPER_KEYS} {'' if tuning else 'head.*'}", "encoder.name", [NO_ENCODER])
    need("encoder.* stage?.*", "encoder.name", list(encoder_names(config, space)))
    need("encoder.shrinkage", "encoder.whiten", [True])
    need("head.* encoder.steps", "encoder.tune", ["head", "stage1", "stage2"])
    need("stage1.*", "encoder.tune", ["stage1", "stage2"])
    need("stage2.*", "encoder.tune", ["stage2"])
    parents = "encoder.whiten", "encoder.tune"
    return dict(sorted(found.items(), key=lambda item: item[0] not in parents))


def encoder_names(config: Config, space: Space) -> list[str]:
    """The encoders that a trial may use."""
    searched = space.dimensions.get("encoder.name")
    names = searched.choices if isinstance(searched, Choice) else [config.encoder.name]
    return [str(name) for name in names if name != NO_ENCODER]


def default_config(settings: Mapping[str, Any]) -> Config:
    """The config in a study's settings, or in a config's own values."""
    return stored_config({k: v for k, v in settings.items() if not k.startswith("search.")})


class TrialConfigs:
    def __init__(self, spec: StudySpec) -> None:
        self.spec, settings = spec, spec.settings
        self.max_macs: float | None = settings["search.max_macs"]
        self.equal_cost: bool = settings["search.equal_cost"]
        self.default = default_config(settings)
        """The default config, at the retraining budget."""
        self.folds = cast(int, spec.steps) if "search.epochs" in settings else 1
        epochs = cast(int, settings.get("search.epochs", spec.steps))
        self.epochs = min(epochs, self.default.training.epochs)

    @property
    def most_demanding(self) -> Config:
        """The default config with the most classes that a trial may want in a batch."""
        if (span := self.spec.space.dimensions.get("batch.classes")) is None:
            return self.default
        most = max(cast(list[int], span.choices)) if isinstance(span, Choice) else span.high
        return self.default.replace({"batch.classes": most})

    def retraining(self, params: Mapping[str, Value], seed: int) -> Config:
        """The config that `params` stand for, at full length."""
        return self._charged(self._with({**params, "training.seed": seed}), 1)

    def trial(self, params: Mapping[str, Value], seed: int) -> Config:
        """The same config, for fewer epochs.

        Steps are worth more to a short training than to a long one, so a costlier network may be
        let off some of them, to rank as it will once it is retrained.
        """
        config = self._with({**params, "training.seed": seed, "training.epochs": self.epochs})
        return self._charged(config, self.spec.settings.get(EXPONENT, 1))

    def _charged(self, config: Config, exponent: float) -> Config:
        if not self.equal_cost or config.pretrained:
            return config
        usual = steps_per_epoch(self.default)
        steps = round(usual * (cost_per_step(self.default) / cost_per_step(config)) ** exponent)
        return config.replace({"batch.per_epoch": min(max(1, steps), schema.MAX_STEPS_PER_EPOCH)})

    def is_feasible(self, params: Mapping[str, Value]) -> bool:
        """Whether the network can be built and is within the cost cap."""
        if (config := self._with(params)).pretrained:
            return True
        try:
            macs = macs_per_image(config)
        except UnbuildableError:
            return False
        return self.max_macs is None or macs <= self.max_macs

    def _with(self, params: Mapping[str, Value]) -> Config:
        space = self.spec.space
        leaders = self.default.flat() if space.ties else {}
        return self.default.replace(space.with_ties(params, leaders))
