"""Within-class covariance normalisation: what varies inside a class comes to count for less."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from oneshot.config.shapes import MOST_DIRECTIONS


class Whitening(nn.Module):
    """Features `[N, width]` to embeddings of one length. Unfitted, it only scales them."""

    def __init__(self, width: int, whitens: bool) -> None:
        super().__init__()
        self.width, self.centre = width, nn.Buffer(torch.zeros(width))
        directions = min(MOST_DIRECTIONS, width) if whitens else 1
        self.directions = nn.Buffer(torch.zeros(directions, width))
        """Orthogonal. The square of each one's length is the share that is taken away along it."""

    def forward(self, x: Tensor) -> Tensor:
        x = x - self.centre
        return of_one_length(x - (x @ self.directions.T) @ self.directions)

    def clear(self) -> None:
        self.centre.zero_()
        self.directions.zero_()

    def fit_to(self, means: Tensor | None, residuals: Tensor | None, shrinkage: float) -> None:
        """Centre on the classes' `means`, and whiten by their images' `residuals` from those."""
        if means is not None:
            self.centre.copy_(means.mean(0))
        if residuals is not None:
            found = whitening(residuals, shrinkage)
            self.directions[: len(found)] = found


def of_one_length(x: Tensor) -> Tensor:
    scaled: Tensor = functional.normalize(x) * x.shape[1] ** 0.25
    return scaled


def whitening(residuals: Tensor, shrinkage: float) -> Tensor:
    """Directions as `Whitening` has them, for these rows' covariance shrunk towards a sphere."""
    if not (floor := shrinkage * residuals.square().sum() / residuals.shape[1]) > 0:
        return residuals[:0]
    variances, axes = _principal_axes(residuals, MOST_DIRECTIONS)
    return axes * (1 - (floor / (variances + floor)).sqrt()).sqrt()[:, None]


def _principal_axes(x: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The greatest sums of squares and their axes, from the smaller of the two Gram matrices."""
    wide = len(x) < x.shape[1]
    sums, vectors = torch.linalg.eigh(x @ x.T if wide else x.T @ x)
    sums, vectors = sums[-most:].clamp(min=0), vectors[:, -most:].T
    return sums, functional.normalize(vectors @ x) if wide else vectors
