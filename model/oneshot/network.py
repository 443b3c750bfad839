"""The twin network: one embedding for both images, and a weighted L1 head that compares them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from oneshot.config import Config
from oneshot.shapes import is_pooled, layer_shapes, padding, residuals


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

    def forward(self, x: Tensor) -> Tensor:
        # Max-pooling commutes with ReLU, and doing it first leaves a quarter of the work.
        x = functional.relu(self.norm(self.pool(self.linear(x))), inplace=True)
        for residual in self.residuals:
            x = functional.relu(x + residual(x), inplace=True)
        return x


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

    def __init__(self, width: int, squared: bool = False) -> None:
        super().__init__()
        self.squared = squared
        self.linear = nn.Linear(width, 1)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        """Embeddings `[..., width]` that broadcast against each other, to logits `[...]`."""
        apart = (a - b).square() if self.squared else (a - b).abs()
        logits: Tensor = self.linear(apart).squeeze(-1)
        return logits

    def among(self, embeddings: Tensor) -> Tensor:
        """`[N, width]` to the logits `[N, N]` of every pair, for training. Ignore the diagonal.

        On a CPU `pdist` is 4 to 25 times quicker than broadcasting, as it stores no differences.
        """
        weights, count = self.linear.weight[0], len(embeddings)
        if self.squared:
            inner = (embeddings * weights) @ embeddings.T
            return inner.diagonal()[:, None] + inner.diagonal() - 2 * inner + self.linear.bias
        above, below = (torch.pdist(embeddings * (s * weights).relu(), 1) for s in (1, -1))
        row = torch.arange(count, device=embeddings.device)
        first, second = torch.minimum(row[:, None], row), torch.maximum(row[:, None], row)
        place = first * (2 * count - first - 3) // 2 + second - 1  # in pdist's upper triangle
        logits = (above - below).gather(0, place.flatten().clamp(min=0)).view(count, count)
        return logits + self.linear.bias

    def table(self, queries: Tensor, support: Tensor) -> Tensor:
        """`[Q, poses × width]` and `[S, poses × width]` to `[Q, S]`, averaged over the poses.

        The weights go inside the distance, so no `[Q, S, width]` tensor is ever made.
        """
        poses = queries.shape[1] // self.linear.in_features
        weights = self.linear.weight[0].repeat(poses) / poses
        logits = self.linear.bias.expand(len(queries), len(support))
        power = 2 if self.squared else 1
        for sign, chosen in ((1, weights > 0), (-1, ~(weights > 0))):
            a, b = (x[:, chosen] * weights[chosen].abs() ** (1 / power) for x in (queries, support))
            apart = torch.cdist(a, b, p=power, compute_mode="donot_use_mm_for_euclid_dist")
            logits = logits + sign * apart**power
        return logits


class Twin(nn.Module):
    """Images `[N, channels, size, size]` from 0 to 1, to embeddings `[N, width]`."""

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
        self.head = Head(config.fc.width, config.network.distance == "squared")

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
            laid_out = torch.empty_like(weight, memory_format=torch.channels_last)
            network.get_submodule(name.removesuffix(".weight")).weight = nn.Parameter(laid_out)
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
        network.head.linear.weight.fill_((-6 if network.head.squared else -16) / config.fc.width)
    return network
