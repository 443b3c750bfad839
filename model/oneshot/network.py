"""The twin network: one embedding for both images, and a weighted L1 head that compares them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from oneshot.config import Config
from oneshot.shapes import is_pooled, layer_shapes, padding


class ConvBlock(nn.Module):
    def __init__(self, config: Config, name: str, inputs: int) -> None:
        super().__init__()
        layer, normalised = config.convolutions[name], config.network.batch_norm
        self.pooled = is_pooled(config, name)
        self.linear = nn.Conv2d(
            inputs,
            layer.filters,
            layer.size,
            padding=padding(config, layer.size),
            bias=not normalised,
        )
        self.norm = nn.BatchNorm2d(layer.filters) if normalised else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        x = self.linear(x)
        # Max-pooling commutes with ReLU, and doing it first leaves a quarter of the work.
        if self.pooled:
            x = functional.max_pool2d(x, 2)
        return functional.relu(self.norm(x), inplace=True)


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


class Head(nn.Module):
    """The logit of "same": Σ αⱼ·|aⱼ − bⱼ| + bias, always in float32."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, 1)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        """Embeddings `[..., width]` that broadcast against each other, to logits `[...]`."""
        logits: Tensor = self.linear((a - b).abs()).squeeze(-1)
        return logits

    def table(self, queries: Tensor, support: Tensor) -> Tensor:
        """`[Q, poses × width]` and `[S, poses × width]` to `[Q, S]`, averaged over the poses.

        The weights go inside the distance, so no `[Q, S, width]` tensor is ever made.
        """
        poses = queries.shape[1] // self.linear.in_features
        weights = self.linear.weight[0].repeat(poses) / poses
        logits = self.linear.bias.expand(len(queries), len(support))
        for sign, chosen in ((1, weights > 0), (-1, ~(weights > 0))):
            a, b = (x[:, chosen] * weights[chosen] for x in (queries, support))
            logits = logits + sign * torch.cdist(a, b, p=1)
        return logits


class Twin(nn.Module):
    """Images `[N, 1, size, size]` with ink as 1, to embeddings `[N, width]`."""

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
        self.head = Head(config.fc.width)

    def forward(self, images: Tensor) -> Tensor:
        for layer in self.layers.values():
            images = layer(images)
        return images

    def by_layer(self) -> list[tuple[str, nn.Module]]:
        """Each block, with the name of the config's layer whose hyperparameters it takes."""
        blocks = [
            ("fc" if name == "hidden" else name, block) for name, block in self.layers.items()
        ]
        return [*blocks, ("head", self.head)]


def blank_network(config: Config) -> Twin:
    """A network on the host whose weights are still to be written."""
    with torch.device("meta"):
        network = Twin(config)
    network.to_empty(device=torch.get_default_device())
    for name, weight in list(network.named_parameters()):
        if weight.dim() == 4:
            # Unlike .to(), this also marks a one-channel weight as channels last, which is what
            # makes the first convolution's output channels last.
            weight = torch.empty_like(weight, memory_format=torch.channels_last)
            network.get_submodule(name.removesuffix(".weight")).weight = nn.Parameter(weight)
    return network


@torch.no_grad()
def new_network(config: Config, generator: torch.Generator) -> Twin:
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
        network.head.linear.weight.fill_(-16 / config.fc.width)
    return network
