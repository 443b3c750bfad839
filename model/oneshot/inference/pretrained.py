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

# It ranks classes by their means, and knows nothing more of a user's images: any pair gets 50%.
CALIBRATION = Calibration(scale=0.0, offset=0.0, sharpness=1.0, reject_below=0.0, prototypes=1.0)


def pretrained_model(device: Device) -> Model:
    config = Config.of(PRETRAINED_VALUES)
    options = config.encoder
    network = EncoderNetwork(options, Backbone(options.name, options.size, weights_file(options)))
    return Model(config, network.eval().to(device.target), device, CALIBRATION)
