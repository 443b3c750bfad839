"""The model that needs no training: a default encoder, as it was published."""

from oneshot.config.encoders import PRETRAINED_VALUES
from oneshot.config.schema import Config
from oneshot.inference.model import Model
from oneshot.metrics.calibration import Calibration
from oneshot.nn.backbone import Backbone
from oneshot.nn.devices import Device
from oneshot.nn.encoder import EncoderNetwork
from oneshot.nn.encoder_weights import weights_file

PRETRAINED = "pretrained"

# As `python -m benchmarks.photographs.calibration` fits it to photographs of groceries. Their
# scores lie between those of faces, which are all close, and those of everyday objects.
CALIBRATION = Calibration(
    scale=0.71, offset=5.44, sharpness=1.01, reject_below=-4.61, prototypes=1.0
)


def pretrained_model(device: Device) -> Model:
    config = Config.of(PRETRAINED_VALUES)
    options = config.encoder
    network = EncoderNetwork(options, Backbone(options.name, options.size, weights_file(options)))
    return Model(config, network.eval().to(device.target), device, CALIBRATION)
