"""SGD with a learning rate, momentum and L2 weight for each layer, on PyTorch's fused kernel.

The paper's rule is  v ← μv − η(∇ + 2λw),  w ← w + v.  PyTorch keeps b = −v/η in place of v, which
is the same rule so long as b is rescaled whenever η changes.

Under Muon (Jordan and others, 2024) a convolution's step is the orthogonal matrix nearest to that.
"""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.sgd import sgd

from oneshot.config.schema import CONVOLUTIONS, Config, Layer
from oneshot.nn.encoder import EncoderNetwork
from oneshot.nn.network import SiameseNetwork
from oneshot.training import schedule

NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # Muon's polynomial, which drives singular values towards 1


@dataclass
class _Group:
    layer: Layer
    l2: float
    parameters: list[Tensor]
    velocities: list[Tensor]
    learning_rate: float
    muon: bool
    momentum: float = 0.0


class LayerwiseSGD:
    def __init__(self, config: Config, network: SiameseNetwork | EncoderNetwork) -> None:
        self.schedule, self.groups = config.schedule, list[_Group]()
        for name, block in network.by_layer():
            layer = config.layer(name)
            # The penalty is on weights: biases and normalisation gains are free.
            weights: list[Tensor] = [p for p in block.parameters() if p.dim() > 1]
            others: list[Tensor] = [p for p in block.parameters() if p.dim() == 1]
            for parameters, l2 in ((weights, layer.l2), (others, 0.0)):
                if not parameters:
                    continue
                velocities = [torch.zeros_like(parameter) for parameter in parameters]
                muon = self.schedule.muon and name in CONVOLUTIONS and parameters is weights
                group = _Group(layer, l2, parameters, velocities, layer.learning_rate, muon)
                self.groups.append(group)
        self.start_epoch(0)

    @property
    def velocities(self) -> dict[Tensor, Tensor]:
        """Each parameter's velocity."""
        pairs = (zip(group.parameters, group.velocities, strict=True) for group in self.groups)
        return dict(itertools.chain(*pairs))

    def start_epoch(self, epochs_done: int) -> bool:
        """Move to an epoch's rates and momenta, and say whether any of them changed."""
        changed = False
        for group in self.groups:
            rate = schedule.learning_rate(group.layer, self.schedule, epochs_done)
            momentum = schedule.momentum(group.layer, self.schedule, epochs_done)
            changed |= (rate, momentum) != (group.learning_rate, group.momentum)
            if 0 < rate != group.learning_rate:
                torch._foreach_mul_(group.velocities, group.learning_rate / rate)
            group.learning_rate, group.momentum = rate, momentum
        return changed

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients and drop them."""
        for group in self.groups:
            gradients = [p.grad for p in group.parameters if p.grad is not None]
            nesterov = self.schedule.nesterov and group.momentum > 0
            (_muon if group.muon else _sgd)(group, gradients, nesterov)
            for parameter in group.parameters:
                parameter.grad = None


def _sgd(group: _Group, gradients: list[Tensor], nesterov: bool) -> None:
    sgd(
        group.parameters,
        gradients,
        list(group.velocities),
        weight_decay=2 * group.l2,
        momentum=group.momentum,
        lr=group.learning_rate,
        nesterov=nesterov,
        dampening=0.0,
        maximize=False,
        foreach=False,
        fused=True,
    )


def _muon(group: _Group, gradients: list[Tensor], nesterov: bool) -> None:
    """`torch.optim.Muon` takes no convolutions, and works in bfloat16, which most CPUs emulate."""
    for weight, gradient, velocity in zip(
        group.parameters, gradients, group.velocities, strict=True
    ):
        gradient.add_(weight, alpha=2 * group.l2)
        velocity.mul_(group.momentum).add_(gradient)
        step = gradient.add_(velocity, alpha=group.momentum) if nesterov else velocity
        rows = weight.permute(0, 2, 3, 1)  # in memory order
        step = orthogonalised(step.permute(0, 2, 3, 1).flatten(1))
        rows.sub_(step.reshape(rows.shape), alpha=group.learning_rate)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values moved close to 1, but for those under 2% of its norm."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (a, b, c), matrix = NEWTON_SCHULZ, matrix / (matrix.norm() + 1e-7)
    for _ in range(3):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
