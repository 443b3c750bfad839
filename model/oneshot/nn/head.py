"""The weighted distance that turns two embeddings into a score."""

import torch
from torch import Tensor, nn

SHARPNESS = 8  # before any training, a score by cosine is −2 × this × (1 − cosine)


class SimilarityHead(nn.Module):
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
        if self.squared:  # in float64, and rounded, a score does not depend on its place
            a, b, weights = queries.double(), support.double(), weights.double()
            apart = (a.square() @ weights)[:, None] + b.square() @ weights - 2 * (a * weights) @ b.T
            return (apart + self.linear.bias).round(decimals=9).float()
        logits = self.linear.bias.expand(len(queries), len(support))
        for sign in (1, -1):
            scales = (sign * weights).relu()
            # Leaving out the zeros halves a CPU's work, but would make a GPU's host wait.
            used = scales != 0 if scales.is_cpu else slice(None)
            a, b = (x[:, used] * scales[used] for x in (queries, support))
            logits = logits + sign * torch.cdist(a, b, p=1)
        return logits
