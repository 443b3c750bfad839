"""The two losses. The L2 penalty is applied by the optimiser."""

import torch
from torch import Tensor
from torch.nn import functional

from oneshot.nn.head import SimilarityHead


def pair_loss(head: SimilarityHead, embeddings: Tensor, same: Tensor) -> Tensor:
    """The paper's cross-entropy, for embeddings `[2 × pairs, width]` laid out pair by pair."""
    left, right = embeddings.unflatten(0, (-1, 2)).unbind(1)
    return functional.binary_cross_entropy_with_logits(head(left, right), same)


def n_pair_loss(head: SimilarityHead, embeddings: Tensor, drawers: int) -> Tensor:
    """A softmax in which each same-class pair competes with all of its first image's rivals.

    `embeddings` is `[classes × drawers, width]`, laid out class by class.
    """
    position = torch.arange(len(embeddings), device=embeddings.device)
    same = position[:, None] // drawers == position // drawers
    matches = same & (position[:, None] != position)
    logits = head.among(embeddings)
    rivals = logits.masked_fill(same, -torch.inf).logsumexp(1, keepdim=True)
    return (functional.softplus(rivals - logits) * matches).sum() / (len(position) * (drawers - 1))
