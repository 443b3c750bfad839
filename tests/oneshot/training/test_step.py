import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hpo.learners.siamese.study_file import load_config
from oneshot.data.data_module import load_data
from oneshot.nn.devices import Device
from oneshot.nn.head import SimilarityHead
from oneshot.nn.loss import n_pair_loss, pair_loss
from oneshot.training.trainer import Trainer
from tests.studies import SURVEYED


class Watch(TorchDispatchMode):
    """Notes the devices of the tensors that each operation takes and makes."""

    def __init__(self):
        super().__init__()
        self.devices, self.operations = set(), set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.operations.add(operation.__name__)
        # The fused optimiser has no kernel for the meta device, and returns nothing.
        result = None if "fused_sgd" in operation.__name__ else operation(*args, **kwargs or {})
        leaves = tree_leaves((args, kwargs, result))
        self.devices |= {each.device.type for each in leaves if isinstance(each, torch.Tensor)}
        return result


@pytest.mark.parametrize(
    "changes",
    [
        {"distortion.light": 0.2, "network.depth": 1},
        SURVEYED,
        {"batch.kind": "pairs", "batch.pair_set": 200, "network.batch_norm": False},
    ],
)
def test_a_step_reads_nothing_back_and_keeps_every_tensor_on_its_device(changes):
    """A tensor on the meta device has no values, so any read-back raises."""
    config = load_config("demo", changes | {"training.precision": "float32"})
    trainer = Trainer(config, load_data(config), Device(torch.device("meta")))
    trainer.step.start_epoch(0, trainer.plan(0))
    with Watch() as watch:
        trainer.step()
    assert watch.devices == {"meta"}
    assert {"convolution_backward.default", "_fused_sgd_.default"} <= watch.operations


@pytest.mark.parametrize("squared", [False, True])
def test_both_losses_are_what_a_loop_over_pairs_gives(squared):
    torch.manual_seed(0)
    head, h = SimilarityHead(5, squared), torch.randn(6, 5)

    def odds(i, j):
        return math.exp(head(h[i], h[j]).item())

    rivals = [
        -math.log(odds(i, i ^ 1) / sum(odds(i, j) for j in range(6) if j != i)) for i in range(6)
    ]
    assert n_pair_loss(head, h, drawers=2).item() == pytest.approx(sum(rivals) / 6, rel=1e-5)
    pairs = math.log1p(1 / odds(0, 1)) + math.log1p(odds(2, 3)) + math.log1p(1 / odds(4, 5))
    found = pair_loss(head, h, torch.tensor([1.0, 0.0, 1.0])).item()
    assert found == pytest.approx(pairs / 3, rel=1e-5)
