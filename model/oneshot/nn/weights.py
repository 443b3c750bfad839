"""The names under which a network's tensors are stored, in models and in checkpoints."""

from collections.abc import Iterator

from torch import Tensor, nn

from oneshot.nn.encoder import EncoderNetwork
from oneshot.nn.network import ConvBlock, DenseBlock, SiameseNetwork


def stored_tensors(network: SiameseNetwork | EncoderNetwork, prefix: str = "") -> dict[str, Tensor]:
    """The network's own tensors, not copies. An encoder's have timm's names."""
    if isinstance(network, EncoderNetwork):
        return network.state_dict(prefix=prefix, keep_vars=True)
    return {
        key: tensor
        for name, module in _modules(network)
        for key, tensor in module.state_dict(prefix=f"{prefix}{name}.", keep_vars=True).items()
    }


def _modules(network: SiameseNetwork) -> Iterator[tuple[str, nn.Module]]:
    for name, block in network.layers.items():
        assert isinstance(block, ConvBlock | DenseBlock)
        yield f"layers.{name}.linear", block.linear
        yield f"layers.{name}.norm", block.norm
        if isinstance(block, ConvBlock):
            yield f"layers.{name}.residuals", block.residuals
    yield "head.linear", network.head.linear
