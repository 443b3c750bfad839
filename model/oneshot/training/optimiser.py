"""SGD with a learning rate, momentum and L2 weight for each layer, on PyTorch's fused kernel.

The paper's rule is  v ← μv − η(∇ + 2λw),  w ← w + v.  PyTorch keeps b = −v/η in place of v, which
is the same rule so long as b is rescaled whenever η changes.
"""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.sgd import sgd

from oneshot.config.schema import Config, Layer
from oneshot.nn.encoder import EncoderNetwork
from oneshot.nn.network import SiameseNetwork
from oneshot.training import schedule


@dataclass
class _Group:
    layer: Layer
    l2: float
    parameters: list[Tensor]
    velocities: list[Tensor]
    learning_rate: float
    momentum: float = 0.0


class LayerwiseSGD:
    def __init__(self, config: Config, network: SiameseNetwork | EncoderNetwork) -> None:
        self.schedule = config.schedule
        self.groups = []
        for name, block in network.by_layer():
            layer = config.layer(name)
            # The penalty is on weights: biases and normalisation gains are free.
            weights: list[Tensor] = [p for p in block.parameters() if p.dim() > 1]
            others: list[Tensor] = [p for p in block.parameters() if p.dim() == 1]
            for parameters, l2 in ((weights, layer.l2), (others, 0.0)):
                if not parameters:
                    continue
                velocities = [torch.zeros_like(parameter) for parameter in parameters]
                self.groups.append(_Group(layer, l2, parameters, velocities, layer.learning_rate))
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
            sgd(
                group.parameters,
                gradients,
                list(group.velocities),
                weight_decay=2 * group.l2,
                momentum=group.momentum,
                lr=group.learning_rate,
                nesterov=self.schedule.nesterov and group.momentum > 0,
                dampening=0.0,
                maximize=False,
                foreach=False,
                fused=True,
            )
            for parameter in group.parameters:
                parameter.grad = None
