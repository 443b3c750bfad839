"""The calibration of the `pretrained` model, from classes that none of the three splits tests.

python -m benchmarks.photographs.calibration
"""

from pathlib import Path
from typing import Annotated

import torch
import typer

from benchmarks.figures import print_table
from oneshot.config.schema import WAYS
from oneshot.data.data_module import load_data
from oneshot.data.images.reading import list_images
from oneshot.data.images.splitting import split_classes
from oneshot.inference.model import Model
from oneshot.inference.pretrained import pretrained_model
from oneshot.metrics.calibration import Calibration, calibrate
from oneshot.metrics.scoring import Embedded
from oneshot.nn.devices import find_device
from oneshot.nn.encoder import EncoderNetwork
from oneshot.training.features import features

EACH = 10


def fitted(model: Model, path: Path) -> Calibration:
    config, entries = model.config, list_images(path).entries
    seeds = (config.replace({"data.split_seed": seed}).data for seed in range(3))
    tested = {label for each in seeds for label in split_classes(entries, each).labels()["test"]}
    dataset = load_data(config, path)
    every = dataset.train.joined(dataset.validation.train_set())
    rows = [
        r[:EACH] for label, r in zip(every.labels, every.rows(), strict=True) if label not in tested
    ]
    classes = [[every.files[n] for n in row] for row in rows if len(set(row)) == EACH]
    assert dataset.files and isinstance(model.network, EncoderNetwork)
    pooled = features(config, dataset.files, classes, model.device, None, lambda: False)
    embeddings = model.network.projection(pooled).unflatten(0, (-1, EACH))
    groups = embeddings.tensor_split(max(len(embeddings) // WAYS, 1))
    tables = [Embedded([], x, torch.arange(len(x) * EACH).view(-1, EACH)) for x in groups]
    return calibrate(model.scorer, tables)


def main(data: Annotated[Path, typer.Option(envvar="HPO_DATA")]) -> None:
    model, names = pretrained_model(find_device()), ("faces", "grocery", "cifar100")
    found = [fitted(model, data / "photos" / f"{name}.zip").model_dump() for name in names]
    rows = {key: [each[key] for each in found] for key in Calibration.model_fields}
    table = [[key, *(f"{v:.2f}" for v in values)] for key, values in rows.items()]
    print_table(("", *names), table)


if __name__ == "__main__":
    typer.run(main)
