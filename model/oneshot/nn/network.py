"""The twin network: one embedding for both images, and a weighted L1 head that compares them."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from oneshot.config.schema import Config
from oneshot.config.shapes import is_pooled, layer_shapes, padding, residuals
from oneshot.nn.head import SimilarityHead
from oneshot.nn.winograd import convolve


class ConvBlock(nn.Module):
    def __init__(self, config: Config, name: str, inputs: int) -> None:
        super().__init__()
        layer, normalised = config.convolutions[name], config.network.batch_norm
        pool = nn.MaxPool2d if config.network.pooling == "max" else nn.AvgPool2d
        self.pool = pool(2) if is_pooled(config, name) else nn.Identity()
        self.linear = nn.Conv2d(
            inputs,
            layer.filters,
            layer.size,
            padding=padding(config, layer.size),
            bias=not normalised,
        )
        self.norm = nn.BatchNorm2d(layer.filters) if normalised else nn.Identity()
        self.residuals = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(layer.filters, layer.filters, 3, padding=1, bias=not normalised),
                nn.BatchNorm2d(layer.filters) if normalised else nn.Identity(),
            )
            for _ in range(residuals(config, name))
        )
        self.winograd = False

    def forward(self, x: Tensor) -> Tensor:
        # Max-pooling commutes with ReLU, and doing it first leaves a quarter of the work.
        x = functional.relu(self.norm(self.pool(self._convolve(self.linear, x))), inplace=True)
        for layer, norm in map(nn.Module.children, self.residuals):
            x = functional.relu(x + norm(self._convolve(layer, x)), inplace=True)
        return x

    def _convolve(self, layer: Any, x: Tensor) -> Tensor:
        pooled = layer is self.linear and not isinstance(self.pool, nn.Identity)
        output: Tensor = convolve(layer, x, pooled) if self.winograd else layer(x)
        return output


class DenseBlock(nn.Module):
    def __init__(self, config: Config, inputs: int, activation: nn.Module) -> None:
        super().__init__()
        width, normalised = config.fc.width, config.network.batch_norm
        self.linear = nn.Linear(inputs, width, bias=not normalised)
        self.norm = nn.BatchNorm1d(width) if normalised else nn.Identity()
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        # Flattening in memory order (height, width, channels) needs no copy.
        flat = x.permute(0, 2, 3, 1).flatten(1) if x.dim() == 4 else x
        output: Tensor = self.activation(self.norm(self.linear(flat).float()))
        return output


class SiameseNetwork(nn.Module):
    """Images `[N, channels, size, size]` from 0 to 1, to embeddings `[N, width]`.

    Its tensors' names are stored in models and checkpoints, so they must never change.
    """

    batch = 16
    """The fewest images that are worth embedding at once."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        shapes = layer_shapes(config)
        self.layers = nn.ModuleDict()
        last = shapes.pop("input")
        for name, shape in shapes.items():
            if name == "hidden":
                self.layers[name] = DenseBlock(config, last.features, nn.ReLU())
            elif name == "fc":
                activation = nn.Sigmoid() if config.network.sigmoid else nn.Identity()
                self.layers[name] = DenseBlock(config, last.features, activation)
            else:
                self.layers[name] = ConvBlock(config, name, last.channels)
            last = shape
        self.head = SimilarityHead(config.fc.width, config.network.distance == "squared")

    def forward(self, images: Tensor) -> Tensor:
        for layer in self.layers.values():
            images = layer(images)
        return images

    def use_winograd(self) -> None:
        """Convolve by Winograd's method, as a training does. A saved model never does."""
        for block in self.layers.values():
            if isinstance(block, ConvBlock):
                block.winograd = True

    def by_layer(self) -> list[tuple[str, nn.Module]]:
        """Each block, with the name of the config's layer whose hyperparameters it takes."""
        blocks = [*self.layers.items(), ("head", self.head)]
        return [("fc" if name == "hidden" else name, block) for name, block in blocks]


def blank_network(config: Config) -> SiameseNetwork:
    """A network on the host whose weights are still to be written."""
    with torch.random.fork_rng([]):  # the meta device would take half a second to import SymPy
        network = SiameseNetwork(config)
    # Unlike .to(), making a tensor channels last also marks a one-channel weight as such, which is
    # what makes the first convolution's output channels last.
    layouts = {4: torch.channels_last}
    empty = {
        name: torch.empty(each.shape, dtype=each.dtype, memory_format=layouts.get(each.dim()))
        for name, each in network.state_dict().items()
    }
    network.load_state_dict(empty, assign=True)
    return network


@torch.no_grad()
def new_network(config: Config, generator: torch.Generator) -> SiameseNetwork:
    network = blank_network(config)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.reset_parameters()
        elif isinstance(module, nn.Conv2d | nn.Linear):
            if config.network.init == "paper":
                spread, bias = 0.01 if isinstance(module, nn.Conv2d) else 0.2, (0.5, 0.01)
            else:
                spread, bias = 1 / math.sqrt(module.weight[0].numel()), (0.0, 0.0)
            module.weight.copy_(torch.randn(module.weight.shape, generator=generator) * spread)
            if module.bias is not None:
                module.bias.normal_(*bias, generator=generator)
    if config.network.init == "scaled":
        # One negative constant makes the head a distance from the first step.
        network.head.linear.weight.fill_((-6 if network.head.squared else -16) / config.fc.width)
    return network
