"""The meta device stands in for a GPU: as there, its tensors must never meet the host's."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hpo.learners.siamese.study_file import load_config
from oneshot.config.encoders import SMALL
from oneshot.config.schema import Config
from oneshot.data.data_module import load_data
from oneshot.inference.classifier import Classifier, Rule
from oneshot.inference.examples import Reader, unlabelled
from oneshot.inference.formats import load_model
from oneshot.inference.gallery_file import GalleryFile
from oneshot.inference.model import Model
from oneshot.inference.prediction import load
from oneshot.nn.devices import Device, find_device
from oneshot.training.checkpoint import resume, save_checkpoint
from oneshot.training.encoder_trainer import EncoderTrainer
from oneshot.training.trainer import Trainer
from tests.drawings import scribble, write_classes
from tests.studies import SURVEYED

META, ATEN = Device(torch.device("meta")), torch.ops.aten


class OtherDevice(TorchDispatchMode):
    """What is read back from it is ones. A scalar, a copy and an index may cross, as on CUDA."""

    def __init__(self):
        super().__init__()
        self.operations, self.waits = set(), 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operation.__name__
        leaves = tree_leaves((args[:1] if name.startswith("index.") else args, kwargs))
        tensors = [each for each in leaves if isinstance(each, torch.Tensor)]
        target = kwargs.get("device") if operation is ATEN._to_copy.default else None
        crosses = target and target != args[0].device
        self.waits += bool(crosses and not (args[0].is_cpu and kwargs.get("non_blocking")))
        if not any(each.is_meta for each in tensors):
            return operation(*args, **kwargs)
        self.operations.add(name)
        indices = [x for x in args[1] if x is not None] if name.startswith("index.") else ()
        self.waits += any(x.is_cpu or x.dtype == torch.bool for x in indices)
        self.waits += operation in (ATEN._local_scalar_dense.default, ATEN.nonzero.default)
        if operation is ATEN._local_scalar_dense.default:
            return True if args[0].dtype == torch.bool else 1
        if operation is ATEN.allclose.default:
            return True
        if operation is ATEN._to_copy.default and kwargs.get("device") == torch.device("cpu"):
            return torch.ones(args[0].shape, dtype=kwargs.get("dtype", args[0].dtype))
        if operation is ATEN.copy_.default:
            return args[0] if args[0].is_meta else args[0].fill_(1)
        assert all(each.is_meta or not each.dim() for each in tensors), f"{name} mixes devices"
        if name.startswith("index."):  # a mask there is all true too
            masks = [
                each is not None and each.is_meta and each.dtype == torch.bool for each in args[1]
            ]
            args = (
                args[0],
                [
                    torch.arange(len(x)) if mask else x
                    for x, mask in zip(args[1], masks, strict=True)
                ],
            )
        return None if "fused_sgd" in name else operation(*args, **kwargs)


@pytest.fixture
def other():
    return OtherDevice()


def test_mixing_devices_is_noticed(other):
    with other, pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(2, device="meta") @ torch.ones(2)


def test_a_training_that_was_saved_on_the_host_resumes_there(other, tmp_path):
    config = load_config("demo", SURVEYED | {"training.precision": "float32", "batch.per_epoch": 1})
    (first := Trainer(config, dataset := load_data(config), find_device("cpu"))).advance()
    save_checkpoint(first, tmp_path / "checkpoint")
    with other:
        resume(trainer := Trainer(config, dataset, META), tmp_path / "checkpoint")
        trainer.advance()
        trainer.validate()
        save_checkpoint(trainer, tmp_path / "checkpoint")
    assert trainer.steps == 2 and {"_fused_sgd_.default", "topk.default"} <= other.operations


def test_a_validation_waits_for_the_device_once(other):
    config = load_config("demo", {"training.precision": "float32"})
    dataset = load_data(config)
    with other:
        trainer = Trainer(config, dataset, META)
        other.waits = 0
        trainer.model_error()
    assert len(dataset.validation.groups) > 1 and other.waits == 1


def test_an_encoder_is_fitted_and_tuned_there(other, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))  # for features of no value
    encoder = {"name": SMALL, "size": 32, "tune": "stage1", "steps": 4, "flips": True}
    config = Config.of({"data.source": "images", "encoder": encoder})
    dataset = load_data(config, write_classes(tmp_path / "set", "abcd", 2))
    with other:
        trainer = EncoderTrainer(config, dataset, META, 2)
        assert len(list(trainer.results())) == 2
        assert all(each.is_meta for each in trainer.best_embedded()[0].state_dict().values())
    assert {"convolution_backward.default", "_linalg_eigh.default"} <= other.operations


def test_a_gallery_that_was_made_on_the_host_answers_there(
    other, omniglot_model, tmp_path, monkeypatch
):
    GalleryFile(tmp_path / "gallery").add(
        host := load(omniglot_model, "cpu"), write_classes(tmp_path / "set", "ab")
    )
    monkeypatch.setattr(Model, "identity", host._model.identity)  # its weights have no values
    with other:
        classifier = Classifier.of(load_model(omniglot_model, META), tmp_path / "gallery", Reader())
        threshold = classifier.threshold(Rule(threshold=0.1), Reader())
        ((_, answer),) = classifier.answers(unlabelled(scribble("a")), [], 2, threshold)
    assert len(answer.candidates) == 2 and "mv.default" in other.operations
