"""The paper's three tables: each published figure, and which training and test give ours."""

from dataclasses import dataclass
from typing import Any

NEIGHBOUR = "neighbour"

TRAININGS: dict[str, tuple[str, dict[str, Any]]] = {
    "fast": ("omniglot", {"data.drawers": "paper"}),
    "small": ("paper-small", {}),
    "no-convolutions": ("paper", {"network.convolutions": False}),
    **{
        f"{pairs}k{suffix}": ("paper", {"batch.pair_set": 1000 * pairs, "batch.copies": copies})
        for suffix, copies in (("", 0), ("-affine", 8))
        for pairs in (30, 90, 150)
    },
}
"""Each one's built-in study, and what changes in its default config."""


@dataclass(frozen=True)
class Row:
    title: str
    published: str
    source: str | None = None
    """A key of `TRAININGS`, or `NEIGHBOUR`. With none, the figure is only quoted."""


@dataclass(frozen=True)
class Table:
    title: str
    test: str
    rows: tuple[Row, ...]


TABLES = (
    Table(
        "Table 1: verification accuracy",
        "verification",
        (
            Row("30k pairs", "90.61", "30k"),
            Row("30k pairs, affine × 8", "91.90 (unchecked)", "30k-affine"),
            Row("90k pairs", "91.54", "90k"),
            Row("90k pairs, affine × 8", "93.15", "90k-affine"),
            Row("150k pairs", "91.63", "150k"),
            Row("150k pairs, affine × 8", "93.42 (unchecked)", "150k-affine"),
            Row("Scaled down to 35 px", "", "small"),
            Row("The fast recipe", "", "fast"),
        ),
    ),
    Table(
        "Table 2: one-shot accuracy on Lake's 400 tasks",
        "lake_400",
        (
            Row("Humans", "95.5"),
            Row("Hierarchical Bayesian program learning", "95.2"),
            Row("Convolutional Siamese net", "92.0", "150k-affine"),
            Row("Affine model", "81.8"),
            Row("Hierarchical deep", "65.2"),
            Row("Deep Boltzmann machine", "62.0"),
            Row("Siamese net without convolutions", "58.3", "no-convolutions"),
            Row("Simple stroke", "35.2"),
            Row("Nearest neighbour", "21.7", NEIGHBOUR),
            Row("Convolutional, scaled down to 35 px", "", "small"),
            Row("The fast recipe", "", "fast"),
        ),
    ),
    Table(
        "Table 3: 10-way accuracy on MNIST, with no fine-tuning",
        "mnist",
        (
            Row("Nearest neighbour", "26.5", NEIGHBOUR),
            Row("Convolutional Siamese net, 35 px", "70.3", "small"),
            Row("The fast recipe", "", "fast"),
        ),
    ),
)


def tests_of(source: str) -> list[str]:
    return [table.test for table in TABLES if any(row.source == source for row in table.rows)]
