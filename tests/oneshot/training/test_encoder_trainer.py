import itertools

import pytest
import torch

from oneshot.config.encoders import SMALL
from oneshot.config.schema import Config
from oneshot.data.data_module import load_data
from oneshot.data.images.loading import load_files
from oneshot.metrics.scoring import embedded
from oneshot.metrics.validation import error_of
from oneshot.nn.devices import find_device
from oneshot.training import features
from oneshot.training.checkpoint import resume, save_checkpoint
from oneshot.training.encoder_trainer import EncoderTrainer
from oneshot.training.run import best_model
from tests.drawings import write_photographs

CONFIG = Config.of(
    {
        "data.source": "images",
        "image": {"kind": "photographs", "centre": False},
        "encoder": {"name": SMALL, "size": 64, "pooling": "mean", "flips": True, "steps": 8},
        "batch.classes": 4,
    }
)
CPU = find_device("cpu")


@pytest.fixture(scope="module")
def dataset(photographs, tmp_path_factory):
    return load_data(CONFIG, write_photographs(tmp_path_factory.mktemp("set"), photographs, 15, 5))


@pytest.mark.parametrize("tune", ["head", "stage2"])
def test_a_tuning_that_is_paused_anywhere_ends_as_one_that_is_not(dataset, tune, tmp_path):
    config = CONFIG.replace({"encoder.tune": tune})
    whole = EncoderTrainer(config, dataset, CPU, 5)
    before = {name: tensor.clone() for name, tensor in whole.state().items()}
    list(whole.results())
    for stop in (1, 5, 99):
        resume(trainer := EncoderTrainer(config, dataset, CPU, 5), tmp_path / "checkpoint")
        list(trainer.results(lambda trainer=trainer, stop=stop: trainer.steps >= stop))
        save_checkpoint(trainer, tmp_path / "checkpoint")
    assert trainer.history == whole.history and len(whole.history) == 5
    assert all(torch.equal(tensor, whole.state()[name]) for name, tensor in trainer.state().items())
    moved = [n for n, t in whole.state().items() if n[0] == "n" and not torch.equal(t, before[n])]
    assert len(moved) > 10 if tune == "stage2" else "network.0" in moved


@pytest.mark.parametrize("tune", ["nothing", "stage1"])
def test_the_model_run_on_the_files_has_the_error_that_chose_it(dataset, tune):
    config = CONFIG.replace({"encoder.tune": tune, "stage1.learning_rate": 0.02})
    list((trainer := EncoderTrainer(config, dataset, CPU)).results())
    trainer.repeated(dataset)  # as a study does between folds, which frees its largest tensors
    model, part = best_model(trainer), dataset.validation

    def load(positions):
        return load_files(dataset.files, [part.files[each] for each in positions], config)

    error = error_of(model.scorer, embedded(model.scorer, part, load), config)
    assert error == pytest.approx(trainer.last.best_error) == model.summary.validation_error


def test_other_layers_heads_and_folds_compute_no_feature_again(dataset, monkeypatch):
    list(EncoderTrainer(CONFIG, dataset, CPU).results())
    monkeypatch.setattr(features, "load_files", None)
    changes = {"encoder.layer": 2, "encoder.pooling": "grid", "encoder.tune": "head"}
    folds = dataset.folds(3, pixels=False)
    assert [fold.train.images.numel() for fold in folds[1:]] == [0, 0]
    for config, fold in itertools.product([CONFIG, CONFIG.replace(changes)], folds):
        assert list(EncoderTrainer(config, fold, CPU).results())[-1].stop
