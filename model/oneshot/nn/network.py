"""The twin network: one embedding for both images, and a weighted L1 head that compares them."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from oneshot.config.schema import Config
from oneshot.config.shapes import (
    Shape,
    is_pooled,
    layer_shapes,
    padding,
    residuals,
    whitening_weights,
)
from oneshot.nn.head import SHARPNESS, SimilarityHead
from oneshot.nn.whitening import Whitening, of_one_length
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
    """It reads its whole input, or if its output has several positions, each of those alike."""

    def __init__(self, config: Config, inputs: Shape, shape: Shape, activation: nn.Module) -> None:
        super().__init__()
        width, normalised, self.features = shape.channels, config.network.batch_norm, shape.features
        self.linear = nn.Linear(inputs.features // shape.side**2, width, bias=not normalised)
        self.norm = nn.BatchNorm1d(width) if normalised else nn.Identity()
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        # Flattening in memory order (height, width, channels) needs no copy.
        rows = (x.permute(0, 2, 3, 1) if x.dim() == 4 else x).reshape(-1, self.linear.in_features)
        output: Tensor = self.activation(self.norm(self.linear(rows).float()))
        return output.view(-1, self.features)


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
                self.layers[name] = DenseBlock(config, last, shape, nn.ReLU())
            elif name == "fc":
                activation = nn.Sigmoid() if config.network.sigmoid else nn.Identity()
                self.layers[name] = DenseBlock(config, last, shape, activation)
            else:
                self.layers[name] = ConvBlock(config, name, last.channels)
            last = shape
        self.head = SimilarityHead(last.features, config.network.distance != "l1")
        self.cosine = config.network.distance == "cosine"
        self.whitening = Whitening(last.features, True) if whitening_weights(config) else None

    def forward(self, images: Tensor) -> Tensor:
        for layer in self.layers.values():
            images = layer(images)
        embeddings = of_one_length(images) if self.cosine else images
        return self.whitening(embeddings) if self.whitening and not self.training else embeddings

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
        elif isinstance(module, Whitening):
            module.clear()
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
        width = network.head.linear.in_features
        totals = {"l1": 16, "squared": 6, "cosine": SHARPNESS * math.sqrt(width)}
        network.head.linear.weight.fill_(-totals[config.network.distance] / width)
    return network
