import pytest
import torch

from hpo.learners.siamese.study_file import load_config
from oneshot.data.data_module import load_data
from oneshot.data.tensor_file import write_tensors
from oneshot.errors import InputError
from oneshot.nn.devices import find_device
from oneshot.training.checkpoint import resume, save_checkpoint
from oneshot.training.trainer import Trainer
from tests.studies import SURVEYED


@pytest.mark.parametrize(("header", "message"), [({"format": 2}, "upgrade hpo"), ({}, "damaged")])
def test_a_newer_or_damaged_checkpoint_is_refused(tmp_path, header, message):
    config = load_config("demo")
    write_tensors(tmp_path / "checkpoint", {"x": torch.zeros(1)}, header)
    with pytest.raises(InputError, match=message):
        resume(Trainer(config, load_data(config), find_device("cpu")), tmp_path / "checkpoint")


@pytest.mark.parametrize("changed", ["steps", "shape"])
def test_a_checkpoint_that_is_not_this_trainings_is_refused(tmp_path, changed):
    trainer, path = (
        Trainer(config := load_config("demo"), load_data(config), find_device("cpu")),
        tmp_path / "c",
    )
    state = trainer.state() | ({"velocity.0": torch.zeros(1)} if changed == "shape" else {})
    write_tensors(path, state, {"steps": -5.5 if changed == "steps" else 0, "history": []})
    with pytest.raises(InputError, match="damaged"):
        resume(trainer, path)


@pytest.mark.parametrize(
    ("changes", "saved_at"),
    [
        ({"schedule.muon": True, "schedule.decay": 0.9}, 4),
        *((SURVEYED, step) for step in (2, 3, 4, 6)),
        (SURVEYED | {"schedule.average": False}, 5),
    ],
)
def test_a_training_goes_on_exactly_where_it_was(tmp_path, changes, saved_at):
    config = load_config("demo", changes | {"batch.per_epoch": 2, "training.epochs": 4})
    whole, resumed = (Trainer(config, load_data(config), find_device("cpu")) for _ in range(2))
    list(whole.results(lambda: whole.steps == saved_at))
    save_checkpoint(whole, tmp_path / "c")
    resume(resumed, tmp_path / "c")
    assert list(whole.results()) == list(resumed.results()) != []
    assert all(each.equal(resumed.state()[name]) for name, each in whole.state().items())
