"""An encoder as timm's documentation has it."""

from typing import Any

import timm

from oneshot.config.encoders import VIT, timm_name
from oneshot.config.schema import Encoder
from oneshot.nn.encoder_weights import weights_file


def plain_model(name: str, size: int) -> Any:
    options: dict[str, Any] = {"img_size": size} if name == VIT else {}
    options["pretrained_cfg_overlay"] = {"file": str(weights_file(Encoder(name=name)))}
    return timm.create_model(timm_name(name), pretrained=True, num_classes=0, **options).eval()
