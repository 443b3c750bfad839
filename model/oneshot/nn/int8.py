"""A frozen block of the default ViT in ONNX Runtime, with its dense layers in 8-bit integers.

Exporting the block from torch would take longer than most jobs, so its graph is stated here.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

LEVELS = 63  # without VNNI, a processor adds pairs of products in 16 bits, which 127 would overflow
GRAPH = """
<ir_version: 10, opset_import: ["": 20, "com.microsoft": 1]>
block (float[1, tokens, width] x) => (float[1, tokens, width] y) {{
    normed = LayerNormalization<epsilon: float = {eps:e}>(x, norm1_weight, norm1_bias)
    qkv = com.microsoft.DynamicQuantizeMatMul(normed, qkv_weight, qkv_scale, , qkv_bias)
    q, k, v = Split<axis = 2, num_outputs = 3>(qkv)
    mixed = com.microsoft.MultiHeadAttention<num_heads = {heads}>(q, k, v)
    attended = com.microsoft.DynamicQuantizeMatMul(mixed, proj_weight, proj_scale, , proj_bias)
    middle = Add(x, attended)
    renormed = LayerNormalization<epsilon: float = {eps:e}>(middle, norm2_weight, norm2_bias)
    wide = com.microsoft.DynamicQuantizeMatMul(renormed, fc1_weight, fc1_scale, , fc1_bias)
    active = Gelu(wide)
    narrow = com.microsoft.DynamicQuantizeMatMul(active, fc2_weight, fc2_scale, , fc2_bias)
    y = Add(middle, narrow)
}}
"""


class Int8Block(nn.Module):
    def __init__(self, block: Any) -> None:
        import onnx
        import onnxruntime
        from onnx.numpy_helper import from_array

        super().__init__()
        tensors = {
            f"{norm}_{name}": values
            for norm in ("norm1", "norm2")
            for name, values in block.get_submodule(norm).named_parameters()
        }
        tensors |= _quantised("qkv", block.attn.qkv) | _quantised("fc1", block.mlp.fc1)
        tensors |= _quantised("proj", block.attn.proj, block.ls1)
        tensors |= _quantised("fc2", block.mlp.fc2, block.ls2)
        text = GRAPH.format(eps=block.norm1.eps, heads=block.attn.num_heads)
        model, options = onnx.parser.parse_model(text), onnxruntime.SessionOptions()
        model.graph.initializer.extend(from_array(v.numpy(), name) for name, v in tensors.items())
        options.intra_op_num_threads = 1  # each of our threads takes a batch of its own
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def forward(self, x: Tensor) -> Tensor:
        """`[N, tokens, width]` to the same. Images go singly, as the scales follow the input."""
        outputs = [self.session.run(None, {"x": image.numpy()})[0] for image in x.split(1)]
        return torch.from_numpy(np.concatenate(outputs))


def _quantised(name: str, layer: nn.Linear, after: nn.Module | None = None) -> dict[str, Tensor]:
    """The layer's tensors in the graph. `after` is a layer scale, which is folded in."""
    gains = (after or nn.Identity())(torch.ones(layer.out_features))
    scales = layer.weight.abs().amax(1).clamp(min=1e-30) / LEVELS
    return {
        f"{name}_weight": (layer.weight.T / scales).round().to(torch.int8),
        f"{name}_scale": scales * gains,
        f"{name}_bias": gains * layer.bias,
    }
