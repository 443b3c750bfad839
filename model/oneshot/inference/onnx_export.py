"""A model as one ONNX graph, from the square canvas to scores, or with a support, to labels."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpo.files.outputs import ONNX, output
from oneshot.data.images.pictures import BLANK, DRAWING_SIDE
from oneshot.data.poses import in_pose
from oneshot.data.preprocess import is_ready, resample
from oneshot.errors import InputError
from oneshot.inference.classifier import Classifier
from oneshot.inference.model import Model, scored_poses
from oneshot.metrics.few_shot import Support
from oneshot.metrics.heads import EXTRAS, extras
from oneshot.nn.encoder import EncoderNetwork

OPSET = 20
MOST_SUPPORT_BYTES = 1_500_000_000  # an ONNX file holds 2 GB


class _Scores(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, network = model, model.network
        self.network = network.fused() if isinstance(network, EncoderNetwork) else network

    def forward(self, images: Tensor, support: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        embeddings = self.embed(self.prepare(images))
        scores = self.compare(embeddings, support)
        return embeddings.flatten(1), scores, self.model.calibration.logits(scores).sigmoid()

    def prepare(self, images: Tensor) -> Tensor:
        options = self.model.config.input
        return images if is_ready(images, options) else resample(images / 255, options)

    def embed(self, prepared: Tensor) -> Tensor:
        ink, poses = prepared / 255, scored_poses(self.model.config)
        return torch.stack([self.network(in_pose(ink, pose)) for pose in poses], 1)

    def compare(self, embeddings: Tensor, support: Tensor) -> Tensor:
        posed = support.unflatten(1, (len(scored_poses(self.model.config)), -1))
        scores: Tensor = self.network.head(embeddings[:, None], posed).mean(2)
        return scores


class _Labels(nn.Module):
    """It decides as `Classifier` does. A query that is unknown gets the index −1."""

    def __init__(self, classifier: Classifier, threshold: float | None) -> None:
        super().__init__()
        self.judge, self.calibration = classifier.judge, classifier.model.calibration
        self.scores = _Scores(classifier.model)
        self.threshold = -3e38 if threshold is None else threshold
        if head := classifier.lesson.head:
            self.means = nn.Buffer(head.project(classifier.support.means))
            return
        support = Support(
            classifier.support.embeddings[:, :-EXTRAS].clone(), classifier.support.counts
        )
        self.examples, counts = nn.Buffer(support.embeddings), support.counts[:, None]
        blends = self.calibration.prototypes and counts.max() > 1
        self.prototypes = nn.Buffer(support.prototypes) if blends else None
        # Each class's examples, in a row filled up with its last, which then weighs nothing.
        slots = torch.arange(int(counts.max()))
        self.rows = nn.Buffer(counts.cumsum(0) - counts + torch.minimum(slots, counts - 1))
        self.weights = nn.Buffer(torch.where(slots < counts, -counts.log(), -1e30))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        embeddings = self.scores.embed(prepared := self.scores.prepare(images))
        if head := self.judge.lesson.head:
            described = torch.cat([embeddings.flatten(1), extras(prepared)], 1)
            logits = likeness = head.project(described) @ self.means.T
        else:
            logits, likeness = self._by_own_head(embeddings)
        grey = images.float().mean(1).flatten(1)
        known = self.judge.scores(logits, likeness) >= self.threshold
        known &= grey.amax(1) - grey.amin(1) >= BLANK
        probabilities = ((self.judge.sharpness or 0) * logits).softmax(1)
        return torch.where(known, logits.argmax(1), -1), probabilities

    def _by_own_head(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        sharpness = abs(self.calibration.sharpness)
        scores = self.scores.compare(embeddings, self.examples)[:, self.rows]
        logits = (sharpness * scores + self.weights).logsumexp(2)
        if self.prototypes is not None:
            means = sharpness * self.scores.compare(embeddings, self.prototypes)
            logits = logits + self.calibration.prototypes * (means - logits)
        return logits, scores.amax(2)


def export_onnx(model: Model, path: Path) -> None:
    """Write the graph from images and a support to scores. `model` must be on the host."""
    inputs = {"images": _canvases(model), "support": torch.zeros(3, model.width)}
    program = _exported(_Scores(model), inputs, ["embeddings", "scores", "same"])
    program.model.metadata_props.update({key: str(value) for key, value in model.calibration})
    with output(path, ONNX) as draft:
        program.save(draft, external_data=False)


def export_classifier(classifier: Classifier, threshold: float | None, path: Path) -> None:
    """Write the graph to `indices`, `probabilities`, `labels` and every class's name, `classes`."""
    rows = len(classifier.support.counts) + len(classifier.support.classes)
    if 4 * classifier.model.width * rows > MOST_SUPPORT_BYTES:
        raise InputError("The support is too large for an ONNX file: leave out --support.")
    inputs = {"images": _canvases(classifier.model)}
    program = _exported(_Labels(classifier, threshold), inputs, ["indices", "probabilities"])
    from onnx import TensorProto, helper, numpy_helper, save

    proto, names = program.model_proto, classifier.labels
    names = [name.encode(errors="backslashreplace").decode() for name in names]
    for name, texts in (("classes", names), ("choices", [*names, ""])):
        value = numpy_helper.from_array(np.array(texts, object))
        proto.graph.node.append(helper.make_node("Constant", [], [name], value=value))
    proto.graph.node.append(helper.make_node("Gather", ["choices", "indices"], ["labels"]))
    for name, length in (("labels", "queries"), ("classes", len(names))):
        proto.graph.output.append(helper.make_tensor_value_info(name, TensorProto.STRING, [length]))
    with output(path, ONNX) as draft:
        save(proto, draft, format="protobuf")


def _canvases(model: Model) -> Tensor:
    options = model.config.input
    side = DRAWING_SIDE if options.kind == "drawings" else options.size
    return torch.zeros(2, options.channels, side, side, dtype=torch.uint8)


def _exported(graph: nn.Module, inputs: dict[str, Tensor], outputs: list[str]) -> Any:
    if not find_spec("onnxscript"):
        raise InputError('ONNX export needs the onnx extra: install this project as ".[onnx]".')
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        return torch.onnx.export(
            graph.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=({0: "queries"}, {0: "examples"})[: len(inputs)],
            opset_version=OPSET,
            verbose=False,
        )
