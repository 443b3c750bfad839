"""Whether a config's network can be built and what it costs, by arithmetic alone."""

from dataclasses import dataclass

from oneshot.config.schema import Config
from oneshot.errors import InputError

# Work that is not multiplication, priced in MACs. Left free, it is what a search would buy: thin
# networks on huge batches. The prices are fitted to the step times of 182 configs on a CPU.
ACTIVATION_MACS = 100  # writing, pooling and normalising one output of a convolution
COMPARISON_MACS = 30  # one unit of one pair in the head
COSINE_MACS = 3  # the same for a cosine, which is a matrix product
STEP_MACS = 150_000_000  # dispatching a step's operations

MOST_DIRECTIONS = 512  # that are whitened; classes vary little along the rest

# Pixels embedded at once: few enough to stay in a CPU's cache, enough to keep a GPU busy.
HOST_PIXELS, GPU_PIXELS = 2**16, 2**22
HOST_ENCODED, GPU_ENCODED = 4, 64  # images that a pretrained encoder takes at once
TABLE_IMAGES = 1200  # the most whose pairs are scored together
# Four copies of a default encoder, and two of its blocks' activations. Larger ones take more.
ENCODER_BYTES, ENCODER_PIXEL_BYTES = 500_000_000, 500


class UnbuildableError(InputError):
    """The filters use up the image."""


@dataclass(frozen=True)
class Shape:
    """One layer's output, after pooling, and its multiply-accumulates for one image."""

    channels: int
    side: int
    macs: int

    @property
    def features(self) -> int:
        return self.channels * self.side**2


def is_pooled(config: Config, layer: str) -> bool:
    return layer != "conv4" or config.network.final_pool


def residuals(config: Config, layer: str) -> int:
    return 0 if layer == "conv1" else config.network.depth


def padding(config: Config, filter_size: int) -> int:
    return filter_size // 2 if config.network.padding else 0


def layer_shapes(config: Config) -> dict[str, Shape]:
    """The shape after each layer, from `input` to `fc`."""
    last = Shape(config.image.channels, config.image.size, 0)
    shapes = {"input": last}
    for name, conv in config.convolutions.items():
        side = last.side + 2 * padding(config, conv.size) - conv.size + 1
        pooled = side // 2 if is_pooled(config, name) else side
        if pooled < 1:
            raise UnbuildableError(
                f"{name} gets a {last.side} px input, too small for its {conv.size} px filters: "
                "use smaller filters or a larger image.size."
            )
        macs = side**2 * conv.size**2 * last.channels * conv.filters
        macs += residuals(config, name) * pooled**2 * 9 * conv.filters**2
        last = shapes[name] = Shape(conv.filters, pooled, macs)
    width = config.fc.width
    if not config.network.convolutions:
        last = shapes["hidden"] = Shape(width, 1, last.features * width)
    side = last.side if config.network.by_position else 1
    channels = max(width // side**2, 1)
    shapes["fc"] = Shape(channels, side, last.features * channels)
    return shapes


def whitening_weights(config: Config) -> int:
    """Each is used twice to embed an image, and never in a training step."""
    width, network = layer_shapes(config)["fc"].features, config.network
    whitens = network.distance == "cosine" and network.whitening
    return min(MOST_DIRECTIONS, width) * width if whitens else 0


def macs_per_image(config: Config) -> int:
    """Multiply-accumulates to embed one image. Raises `UnbuildableError` where nothing can."""
    return sum(each.macs for each in layer_shapes(config).values()) + 2 * whitening_weights(config)


def images_per_step(config: Config) -> int:
    batch = config.batch
    return batch.classes * batch.drawers if batch.kind == "classes" else 2 * batch.pairs


def steps_per_epoch(config: Config) -> int:
    batch = config.batch
    if batch.kind == "classes":
        return batch.per_epoch
    return -(-batch.pair_set * (1 + batch.copies) // batch.pairs)


def cost_per_step(config: Config) -> int:
    """MACs × training images: the measure of compute that is the same on every machine."""
    shapes, images = layer_shapes(config), images_per_step(config)
    activations = sum(
        shapes[name].features * (4 if is_pooled(config, name) else 1)
        for name in config.convolutions
    )
    compared = shapes["fc"].features * (images if config.batch.kind == "classes" else 1)
    compared *= COSINE_MACS if config.network.distance == "cosine" else COMPARISON_MACS
    macs = sum(shape.macs for shape in shapes.values())
    return images * (macs + ACTIVATION_MACS * activations + compared) + STEP_MACS


def cost_per_epoch(config: Config) -> int:
    return cost_per_step(config) * steps_per_epoch(config)


def weight_count(config: Config) -> int:
    """The number of weights, without biases and the normalisation's gains."""
    shapes, weights, inputs = layer_shapes(config), whitening_weights(config), config.image.channels
    for name, shape in list(shapes.items())[1:]:
        conv = config.convolutions.get(name)
        weights += shape.channels * inputs * conv.size**2 if conv else shape.macs // shape.side**2
        weights += residuals(config, name) * 9 * shape.channels**2 if conv else 0
        inputs = shape.channels
    return weights


def training_bytes(config: Config) -> int:
    """A generous estimate of the memory that a training takes on its device."""
    if config.pretrained:
        return ENCODER_BYTES + ENCODER_PIXEL_BYTES * GPU_ENCODED * config.encoder.size**2
    shapes, weights = layer_shapes(config), weight_count(config)
    images = images_per_step(config)
    # Before pooling a layer has four times its features, and each has a gradient.
    features = sum(shape.features for shape in shapes.values())
    activations = (40 + 16 * config.network.depth) * images * features
    pairs = 16 * images**2 * shapes["fc"].features if config.batch.kind == "classes" else 0
    # A captured step keeps its memory, so validation's comes on top. Each layer's output before
    # pooling, its copy and its input are alive at once, and the table of scores several times over.
    embedded = min(GPU_PIXELS // shapes["input"].features, TABLE_IMAGES)
    widest = max(shape.features for shape in shapes.values())
    validation = 40 * embedded * widest + 32 * TABLE_IMAGES**2
    return 24 * weights + activations + pairs + validation
