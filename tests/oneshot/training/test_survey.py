import numpy as np
import onnxruntime
import pytest
import torch

from hpo.learners.siamese.study_file import load_config
from oneshot.data.data_module import load_data
from oneshot.data.preprocess import prepare
from oneshot.inference.formats import load_model, save_model
from oneshot.inference.onnx_export import export_onnx
from oneshot.metrics.validation import validation_error
from oneshot.nn.devices import find_device
from oneshot.nn.whitening import Whitening
from oneshot.training.run import best_model
from oneshot.training.survey import nearest_classes
from oneshot.training.trainer import Trainer
from tests.drawings import scribble
from tests.studies import SURVEYED


def trained(changes, also_after=()):
    config = load_config("demo", SURVEYED | {"training.epochs": 4, "batch.per_epoch": 5} | changes)
    trainer = Trainer(config, load_data(config), find_device("cpu"), also_after)
    list(trainer.results())
    return trainer


@pytest.fixture(scope="module")
def trainer():
    return trained({})


def test_the_nearest_classes_are_in_order_of_angle_however_many_there_are():
    angles = torch.arange(1500.0).double().square() / 1500**2
    means = torch.stack([angles.cos(), angles.sin()], 1) * (1 + torch.rand(1500, 1))
    assert nearest_classes(means, 3)[[10, 1400]].tolist() == [[10, 9, 11], [1400, 1399, 1401]]


def test_whitening_is_the_inverse_root_of_the_shrunk_covariance():
    torch.manual_seed(0)
    residuals, means, x = torch.randn(200, 6) @ torch.randn(6, 6), torch.randn(9, 6), torch.randn(6)
    (whitening := Whitening(6, True)).fit_to(means, residuals, 2)
    variances, axes = torch.linalg.eigh(residuals.T @ residuals)
    expected = axes @ torch.diag((variances + 2 * variances.mean()).rsqrt()) @ axes.T
    expected = expected @ (x - means.mean(0))
    assert torch.allclose(whitening(x[None])[0], expected / expected.norm() * 6**0.25, atol=1e-4)


def test_neither_whitening_nor_more_validations_change_what_is_trained(trainer):
    for other in (trained({"network.whitening": 0.0}), trained({}, also_after=[3])):
        pairs = zip(trainer.network.parameters(), other.network.parameters(), strict=True)
        assert all(torch.equal(*pair) for pair in pairs)
    alphabets = trained({"batch.confused": 0.0}).network.parameters()
    assert not torch.equal(next(alphabets), next(trainer.network.parameters()))


def test_the_saved_model_and_its_onnx_graph_are_whitened_as_it_was_validated(trainer, tmp_path):
    save_model(best_model(trainer), tmp_path / "model")
    model = load_model(tmp_path / "model", find_device("cpu"))
    assert model.network.whitening.directions.any()
    assert validation_error(model.scorer, trainer.validation, model.config) == trainer.model_error()

    export_onnx(model, tmp_path / "model.onnx")
    images = 255 - np.stack([scribble(name).resize((105, 105)) for name in "abc"])[:, None]
    vectors = model.scorer.embed(prepare(torch.from_numpy(images), model.config.image)).numpy()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (embeddings,) = session.run(["embeddings"], {"images": images, "support": vectors})
    assert embeddings == pytest.approx(vectors, abs=1e-3)
