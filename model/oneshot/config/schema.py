"""Everything that one training needs, as frozen values.

A new key needs a `default` under which training is as it was before the key. Configs that were
stored without the key get that default.
"""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field

from hpo.files.toml import Section, checked, flatten, nest
from oneshot.config.encoders import VIT
from oneshot.config.recipes import RECIPES
from oneshot.errors import InputError

CONVOLUTIONS = ("conv1", "conv2", "conv3", "conv4")
LAYERS = (*CONVOLUTIONS, "fc", "head")
NO_ENCODER = "none"
FORMAT1_LABELS = "format-1"  # the rule by which that format's studies still read their images
TAPS = 4  # the stages of an encoder whose features can be used
MAX_STEPS_PER_EPOCH = 10_000
WAYS = 20  # classes to choose from in a task

REVISION = 1
"""Raised whenever a config would train to a different result, so that no study mixes the two."""


class Data(Section):
    source: Literal["omniglot", "glyphs", "images"] = Field(
        description="omniglot, generated glyphs, or your own images"
    )
    alphabets: Literal["all", "small1", "small2"] = Field(
        description="train on all, or on one of Lake's sets of five: small1, small2"
    )
    drawers: Literal["all", "paper"] = Field(description="all, or the paper's 12/4/4 split")
    split_seed: int = Field(ge=0, description="images: decides which classes are held out")
    with_validation: bool = Field(
        default=False, description="for a final training: train on the validation classes too"
    )
    labels: str = Field(default="auto", description="images: how their labels are found")
    same_classes: bool = Field(
        default=False, description="images: validate on other days of the classes that train"
    )
    validation_classes: list[str] = Field(
        default=[], description="images: those that validate, however the set grows"
    )
    test_classes: list[str] = Field(default=[], description="images: and those that test")


class Image(Section):
    kind: Literal["drawings", "photographs"] = Field(
        description="drawings are read as ink, photographs in colour"
    )
    size: int = Field(ge=8, le=256, description="side in pixels")
    centre: bool = Field(description="centre and scale each drawing by the moments of its ink")
    stretch: float = Field(ge=0, le=1, description="when centring: 0 keeps the aspect, 1 evens it")
    white: int = Field(
        default=0, ge=0, description="its value in 16-bit files; 0 judges each file alone"
    )

    @property
    def channels(self) -> int:
        return 3 if self.kind == "photographs" else 1


class Network(Section):
    convolutions: bool = Field(description="false puts a second FC layer in their place")
    padding: bool = Field(description="pad each convolution by half its filter")
    batch_norm: bool = Field(description="normalise after each layer")
    depth: int = Field(ge=0, le=4, description="residual 3 × 3 convolutions after conv2 to conv4")
    pooling: Literal["max", "average"] = Field(description="max or average, over 2 × 2")
    final_pool: bool = Field(description="pool after conv4 too")
    by_position: bool = Field(
        default=False, description="share fc between positions, which are compared one by one"
    )
    distance: Literal["l1", "squared", "cosine"] = Field(
        description="what the head weighs: l1, squared, or cosine"
    )
    whitening: float = Field(
        default=0.0, ge=0, le=100, description="cosine: how far to whiten by variation in classes"
    )
    sigmoid: bool = Field(description="pass the embedding through a sigmoid")
    init: Literal["scaled", "paper"] = Field(description="initial weights: scaled, or paper")


class Layer(Section):
    learning_rate: float = Field(gt=0, description="the size of a step")
    momentum: float = Field(ge=0, le=1, description="the share of the last step that carries on")
    l2: float = Field(ge=0, description="the penalty on squared weights")


class Convolution(Layer):
    size: int = Field(ge=1, le=64, description="a filter's side, in pixels")
    filters: int = Field(ge=1, le=4096, description="output channels")


class FullyConnected(Layer):
    width: int = Field(ge=1, le=16384, description="units in the embedding")


class Encoder(Section):
    """A pretrained network in place of the paper's."""

    name: str = Field(default=NO_ENCODER, description="a timm model, or none: the paper's network")
    weights: str = Field(default="", description="a safetensors file, in place of a download")
    size: int = Field(default=112, ge=28, le=640, description="its input's side, in pixels")
    layer: int = Field(
        default=0, ge=0, lt=TAPS, description="0 is its last stage, 1 the one before"
    )
    pooling: Literal["mean", "token", "grid", "both"] = Field(
        default="both", description="mean, token (or maximum), a 2 × 2 grid, or token and grid"
    )
    flips: bool = Field(default=False, description="average over the image and its mirror image")
    centre: bool = Field(default=True, description="subtract the training images' mean feature")
    whiten: bool = Field(default=True, description="whiten by the covariance within classes")
    shrinkage: float = Field(
        default=1.0, gt=0, description="added to that covariance, in units of its mean variance"
    )
    images: int = Field(default=1200, ge=4, description="the most training images that it uses")
    tune: Literal["nothing", "head", "stage1", "stage2"] = Field(
        default="nothing", description="train the head, also the last block, or the last two"
    )
    steps: int = Field(default=24, ge=4, le=40_000, description="of that training")
    int8: bool = Field(default=False, description="on a CPU, quantise the default ViT")

    @property
    def quantised(self) -> bool:
        """Whether `int8` applies. No other encoder's accuracy has been measured with it."""
        return self.int8 and self.name == VIT and not self.weights


class TunedBlock(Layer):
    """A pretrained encoder's block, when it is fine-tuned."""

    learning_rate: float = Field(default=0.002, gt=0, description="the size of a step")
    momentum: float = Field(
        default=0.8, ge=0, le=1, description="the share of the last step that carries on"
    )
    l2: float = Field(default=0.0001, ge=0, description="the penalty on squared weights")


class Batch(Section):
    kind: Literal["classes", "pairs"] = Field(
        description="classes: score every pair of a batch; pairs: go through a fixed pair set"
    )
    classes: int = Field(ge=2, le=256, description="classes: characters in a batch")
    drawers: int = Field(ge=2, le=20, description="classes: drawings of each")
    per_epoch: int = Field(ge=1, le=MAX_STEPS_PER_EPOCH, description="classes: batches in an epoch")
    turns: bool = Field(description="classes: quarter turns count as new classes")
    mirrors: bool = Field(description="classes: mirror images count as new classes")
    spliced: float = Field(
        ge=0, le=1, description="classes: share that are made from halves of two characters"
    )
    off_centre: float = Field(
        default=0.0, ge=0, le=1, description="classes: how far from the middle that cut may lie"
    )
    confused: float = Field(
        default=0.0, ge=0, le=1, description="classes: share of batches whose classes look alike"
    )
    pairs: int = Field(ge=1, le=4096, description="pairs: pairs in a minibatch")
    pair_set: int = Field(ge=2, le=1_000_000, description="pairs: size of the fixed set")
    copies: int = Field(ge=0, le=16, description="pairs: distorted copies added for each pair")


class Distortion(Section):
    probability: float = Field(ge=0, le=1, description="chance that each component is applied")
    rotation: float = Field(ge=0, le=180, description="largest rotation, in degrees")
    shear: float = Field(ge=0, le=0.9, description="largest shear on each axis")
    scale: float = Field(ge=0, le=0.9, description="each axis is scaled by 1 ± this")
    shift: float = Field(ge=0, le=50, description="largest shift, in pixels of a 105 px image")
    elastic: float = Field(ge=0, le=20, description="sd of a smooth warp, in the same pixels")
    flip: bool = Field(description="mirror half of the images, which keep their class")
    light: float = Field(ge=0, le=1, description="largest change of contrast, brightness and tint")


class Schedule(Section):
    decay: float = Field(gt=0, le=1, description="multiplies every learning rate each epoch")
    momentum_ramp: int = Field(ge=0, description="epochs over which momentum rises from 0.5")
    nesterov: bool = Field(description="use Nesterov's momentum")
    muon: bool = Field(default=False, description="make each convolution's steps orthogonal")
    average: bool = Field(description="score and keep a running average of the weights")


class Training(Section):
    epochs: int = Field(ge=1, le=1_000_000, description="the budget")
    patience: int = Field(ge=1, description="stop after this many epochs with no lower error")
    seed: int = Field(ge=0, lt=2**63, description="decides initial weights, batches, distortions")
    precision: Literal["auto", "float32", "tf32", "bfloat16"] = Field(
        description="auto, float32, tf32 or bfloat16"
    )
    capture: bool = Field(description="on a GPU, replay the step as a CUDA graph")


class Validation(Section):
    every: int = Field(
        ge=1, description="validate after epochs 1, 2, 4, ... at most this far apart"
    )
    drawers: int = Field(ge=2, le=100, description="use at most this many images of a class")
    tasks: int = Field(ge=0, le=100_000, description="fixed tasks; 0 averages over every task")


class Scoring(Section):
    poses: bool = Field(description="the saved model sums scores over its turns and mirrors")


class Config(Section):
    """A complete description of one training. Build one with `Config.of`."""

    recipe: Literal["fast", "paper"] = Field(description="supplies any key that is left out")
    data: Data
    image: Image
    network: Network
    conv1: Convolution
    conv2: Convolution
    conv3: Convolution
    conv4: Convolution
    fc: FullyConnected
    head: Layer
    encoder: Encoder = Encoder()
    stage1: TunedBlock = TunedBlock()
    stage2: TunedBlock = TunedBlock()
    batch: Batch
    distortion: Distortion
    schedule: Schedule
    training: Training
    validation: Validation
    scoring: Scoring

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Check nested or dotted `values`; the recipe that they name supplies the rest."""
        recipe = values.get("recipe", "fast")
        if not isinstance(recipe, str) or recipe not in RECIPES:
            raise InputError(f"recipe is {recipe!r}: use one of {', '.join(RECIPES)}.")
        return checked(cls, nest(RECIPES[recipe] | flatten(values)))

    def flat(self) -> dict[str, Any]:
        """Every value under its dotted key, such as `conv1.size`."""
        return flatten(self.model_dump())

    def replace(self, changes: Mapping[str, Any]) -> Self:
        return self.of(self.flat() | flatten(changes))

    def layer(self, name: str) -> Layer:
        layer: Layer = getattr(self, name)
        return layer

    @property
    def pretrained(self) -> bool:
        return self.encoder.name != NO_ENCODER

    @property
    def frozen(self) -> bool:
        """Whether it is fitted with no gradient steps, so that its seed makes no difference."""
        return self.pretrained and self.encoder.tune == "nothing"

    @property
    def input(self) -> Image:
        """What the network takes."""
        size = self.encoder.size if self.pretrained else self.image.size
        return self.image.model_copy(update={"size": size})

    @property
    def convolutions(self) -> dict[str, Convolution]:
        names = CONVOLUTIONS if self.network.convolutions else ()
        return {name: getattr(self, name) for name in names}
