"""A model as one ONNX graph, from the square canvas to scores and calibrated probabilities."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from hpo.files import atomic
from oneshot.data.images.pictures import DRAWING_SIDE
from oneshot.data.poses import in_pose
from oneshot.data.preprocess import is_ready, resample
from oneshot.errors import InputError
from oneshot.inference.formats import CALIBRATION
from oneshot.inference.model import Model

OPSET = 20


class _Graph(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, self.network = model, model.scorer.network

    def forward(self, images: Tensor, support: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        options, poses = self.model.config.image, self.model.scorer.poses
        ink = (images if is_ready(images, options) else resample(images / 255, options)) / 255
        embeddings = torch.stack([self.network(in_pose(ink, pose)) for pose in poses], 1)
        scores = self.network.head(
            embeddings[:, None], support.unflatten(1, (len(poses), -1))
        ).mean(2)
        return embeddings.flatten(1), scores, self.model.calibration.logits(scores).sigmoid()


def export_onnx(model: Model, path: Path) -> None:
    """`model` must be on the host."""
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError('ONNX export needs the onnx extra: install this project as ".[onnx]".')
    options = model.config.image
    side = DRAWING_SIDE if options.kind == "drawings" else options.size
    images = torch.zeros(2, options.channels, side, side, dtype=torch.uint8)
    support = torch.zeros(3, len(model.scorer.poses) * model.config.fc.width)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Graph(model).eval(),
            (images, support),
            input_names=["images", "support"],
            output_names=["embeddings", "scores", "same"],
            dynamic_shapes=({0: "queries"}, {0: "examples"}),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    calibration = CALIBRATION.write(model.calibration)
    program.model.metadata_props.update({key: str(value) for key, value in calibration.items()})
    with atomic(path) as draft:
        program.save(draft, external_data=False)
