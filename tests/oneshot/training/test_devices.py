"""What every device must do. Each test runs on the CPU, and on a GPU where there is one."""

import pytest
import torch

from hpo.learners.base import Job, Resources, TrialError
from hpo.learners.siamese.run import Runner
from hpo.learners.siamese.study_file import load_config, load_study
from oneshot.data.data_module import load_data
from oneshot.errors import InputError
from oneshot.inference.formats import load_model, save_model
from oneshot.nn.devices import find_device
from oneshot.training.checkpoint import resume, save_checkpoint
from oneshot.training.diagnostics import check_numerics
from oneshot.training.run import best_model
from oneshot.training.trainer import Trainer
from tests.studies import SURVEYED

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
PAPER_LIKE = {
    "batch.kind": "pairs",
    "batch.pair_set": 64,
    "batch.pairs": 16,
    "batch.copies": 1,
    "schedule.decay": 0.9,
    "schedule.momentum_ramp": 2,
    "schedule.average": False,
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return find_device(request.param)


def trainer_on(device, changes=None):
    config = load_config("demo", {"training.epochs": 4, **(changes or {})})
    return Trainer(config, load_data(config), device)


def same_weights(a, b):
    pairs = zip(a.state_dict().values(), b.state_dict().values(), strict=True)
    return all(torch.equal(x, y) for x, y in pairs)


@pytest.mark.parametrize(
    ("features", "chosen"),
    [
        ({"avx512_bf16", "sse4a"}, "bfloat16"),
        ({"avx512_bf16", "amx_bf16"}, "bfloat16"),
        ({"avx512_bf16"}, "float32"),
        ({"sse4a"}, "float32"),
    ],
    ids=["AMD", "Intel", "Intel without AMX", "older AMD"],
)
def test_a_cpu_trains_in_bfloat16_only_where_that_is_faster(monkeypatch, features, chosen):
    known = {name: name in features for name in ("avx512_bf16", "amx_bf16", "sse4a")}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: known)
    cpu = find_device("cpu")
    assert cpu.precision("auto") == chosen
    if "avx512_bf16" in features:
        assert cpu.precision("bfloat16") == "bfloat16"
    else:
        with pytest.raises(InputError, match="no native bfloat16"):
            cpu.precision("bfloat16")


@pytest.mark.parametrize("precision", ["float32", "tf32", "auto"])
@needs_gpu
def test_cuda_loss_and_gradients_agree_with_float32_on_the_host(precision):
    device = find_device("cuda")
    config = load_config("demo", {"training.precision": precision})
    found = check_numerics(config, load_data(config), device)
    assert found.sound, found


@pytest.mark.parametrize("changes", [{}, PAPER_LIKE], ids=["classes", "pairs"])
@needs_gpu
def test_cuda_graphs_give_the_weights_of_eager_steps(changes):
    device = find_device("cuda")
    eager, replayed = (trainer_on(device, changes | {"training.capture": c}) for c in (False, True))
    assert list(eager.results()) == list(replayed.results())
    assert same_weights(eager.network, replayed.network)
    assert replayed.step.runner.graph is not None


@pytest.mark.parametrize("changes", [{}, PAPER_LIKE, SURVEYED], ids=["classes", "pairs", "cosine"])
@pytest.mark.parametrize("steps", [8, 27])
def test_a_resumed_training_ends_as_an_unbroken_one_does(device, changes, steps, tmp_path):
    whole, first, second = (trainer_on(device, changes) for _ in range(3))
    list(whole.results())
    list(first.results(lambda: first.steps >= steps))
    save_checkpoint(first, tmp_path / "checkpoint")
    assert resume(second, tmp_path / "checkpoint")
    list(second.results())
    assert second.history == whole.history
    assert same_weights(second.network, whole.network)
    assert same_weights(second.best, whole.best)


def test_a_model_learns_and_scores_alike_on_the_host(device, tmp_path):
    trainer = trainer_on(device, {"training.epochs": 8})
    assert list(trainer.results())[-1].best_error < 0.6  # chance is 0.95
    model = best_model(trainer)
    save_model(model, tmp_path / "model")
    images = trainer.dataset.validation.images[:50]
    on_host = load_model(tmp_path / "model", find_device("cpu")).scorer.embed(images)
    assert torch.allclose(model.scorer.embed(images).cpu(), on_host, atol=1e-3)


def test_divergence_is_caught_within_the_first_epochs(device):
    rates = {f"{layer}.learning_rate": 1e6 for layer in ("fc", "head")}
    (result,) = trainer_on(device, rates).results()
    assert (result.stop, result.epoch, result.error) == ("diverged", 1, 1.0)


@needs_gpu
def test_cuda_steps_never_wait_for_the_device():
    trainer = trainer_on(find_device("cuda"))
    list(trainer.results(lambda: trainer.steps >= 3))
    torch.cuda.set_sync_debug_mode("error")
    try:
        list(trainer.results(lambda: trainer.steps >= 15))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.steps == 15


@needs_gpu
def test_cuda_memory_comes_back_even_from_a_network_that_is_too_large(tmp_path):
    learner, config = Runner(None), load_config("demo")
    config = config.replace({"training.epochs": 1})
    # Every pair of 5,120 images at this width would take 1.7 TB.
    huge = config.replace({"batch.classes": 256, "batch.drawers": 20, "fc.width": 16384})

    def train(chosen):
        job = Job({}, 0, tmp_path / "none", Resources("cuda"))
        return list(learner.start(chosen, job, load_study("demo")).reports(lambda: False))

    first = train(config)
    learner.cleanup()
    before = torch.cuda.memory_reserved()
    with pytest.raises(TrialError):
        train(huge)
    learner.cleanup()
    assert train(config) == first
    learner.cleanup()
    assert torch.cuda.memory_reserved() <= before + 256 * 2**20
