"""What quantising the default ViT does to its one-shot accuracy, on the same tasks.

python -m benchmarks.photographs.int8

Each set's classes are halved. One half fits the whitening, the other is scored, and they swap.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import torch
import typer
from torch import Tensor

from benchmarks.figures import percent, print_table
from oneshot.config.encoders import PRETRAINED_VALUES
from oneshot.config.schema import Config, Encoder
from oneshot.data.images.loading import load_files
from oneshot.data.images.reading import list_images
from oneshot.metrics.tasks import by_character, expected_accuracy
from oneshot.nn.encoder import Projection
from oneshot.training.features import pretrained_backbone

SETS, EACH = ("cifar100", "grocery", "faces"), 5
HEADS = {
    "`pretrained`": Encoder(pooling="token", centre=False, whiten=False),
    "Whitened": Encoder(pooling="both"),
    "Whitened, layer 2": Encoder(pooling="both", layer=2),
}


def accuracies(pooled: Tensor, head: Encoder) -> Iterator[Tensor]:
    """Each class's, for each half of `pooled [class, image, 1, POOLED, channels]`."""
    for fitted, scored in ((pooled[::2], pooled[1::2]), (pooled[1::2], pooled[::2])):
        projection = Projection(head, pooled.shape[-1])
        projection.fit(fitted.flatten(0, 1), torch.full((len(fitted),), EACH))
        x = projection(scored.flatten(0, 1))
        table = torch.arange(len(x)).view(-1, EACH)
        yield by_character(expected_accuracy((x @ x.T).view(*table.shape * 2)), table)


@torch.no_grad()
def rows(data: Path) -> Iterator[tuple[str, ...]]:
    config = Config.of(PRETRAINED_VALUES)
    backbone = pretrained_backbone(config.encoder)
    networks = backbone.for_host(0), backbone.for_host(len(backbone.blocks))
    for name in SETS:
        listing, classes = list_images(data / "photos" / f"{name}.zip"), defaultdict(list)
        for entry in listing.entries:
            classes[entry.label].append(entry.name)
        names = [n for each in classes.values() for n in each[:: len(each) // EACH][:EACH]]
        batches = (load_files(listing.files, names, config) / 255).split(EACH)
        taps = [[network.every_tap(batch) for batch in batches] for network in networks]
        for title, head in HEADS.items():
            pooled = (torch.stack([batch[head.layer] for batch in each]) for each in taps)
            exact, rounded = (torch.cat([*accuracies(p[:, :, None], head)]) for p in pooled)
            yield name, title, percent(exact.tolist()), percent((rounded - exact).tolist())


def main(data: Annotated[Path, typer.Option(envvar="HPO_DATA")]) -> None:
    print_table(("One-shot accuracy, %", "Head", "float32", "int8, less that"), rows(data))


if __name__ == "__main__":
    typer.run(main)
