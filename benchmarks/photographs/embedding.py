"""Embedding JPEG files, decoding included: this project, a plain timm loop, and onnxruntime.

python -m benchmarks.photographs.embedding [--memory 100000]
"""

import io
import time
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import onnxruntime
import PIL.Image
import torch
import typer
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.figures import print_table
from benchmarks.images import measured
from benchmarks.photographs.plain import plain_model
from oneshot.config.encoders import PINNED, VIT
from oneshot.inference.model import Model
from oneshot.inference.onnx_export import export_onnx
from oneshot.inference.prediction import Predictor
from oneshot.inference.pretrained import pretrained_model
from oneshot.nn.backbone import Backbone
from oneshot.nn.devices import HOST, find_device
from oneshot.nn.encoder import EncoderNetwork
from oneshot.nn.encoder_weights import weights_file

SIZE, BATCH = 168, 32
PHONE = 4000, 3000
DEAREST = {  # the built-in study's largest trial, cut short: a second fold shows what is kept
    "space.encoder.size": 224,
    "space.encoder.pooling": "both",
    "space.encoder.tune": "stage2",
    "encoder.steps": 4,
    "training.precision": "float32",
    "search.folds": 2,
}


def write_files(
    archive: Path, folder: Path, count: int, size: tuple[int, int] | None
) -> list[Path]:
    """The groceries as they are, or enlarged, with a sensor's noise, to a phone's size."""
    (folder / "all").mkdir(parents=True)
    noise = np.random.default_rng(0).integers(-5, 6, (*(size or (1, 1))[::-1], 3), np.int16)
    with zipfile.ZipFile(archive) as zipped:
        names = [name for name in zipped.namelist() if name.endswith(".jpg")][:count]
        for number, name in enumerate(names):
            (file := folder / "all" / f"{number}.jpg").write_bytes(zipped.read(name))
            if size:
                pixels = (np.asarray(PIL.Image.open(file).resize(size)) + noise).clip(0, 255)
                PIL.Image.fromarray(pixels.astype(np.uint8)).save(file, quality=90)
    return sorted(folder.rglob("*.jpg"))


def loader(folder: Path, workers: int, *steps: Any) -> Any:
    resize = transforms.Resize((SIZE, SIZE), transforms.InterpolationMode.BICUBIC)
    images = ImageFolder(folder, transforms.Compose([resize, *steps]))
    return DataLoader(
        images, BATCH, num_workers=workers, multiprocessing_context="fork" if workers else None
    )


@torch.inference_mode()
def plain(model: Any, folder: Path, workers: int) -> None:
    normalise = transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    for images, _ in loader(folder, workers, transforms.ToTensor(), normalise):
        model(images)


def through_onnx(session: Any, width: int, folder: Path, workers: int) -> None:
    for images, _ in loader(folder, workers, transforms.PILToTensor()):
        inputs = {"images": images.numpy(), "support": np.zeros((1, width), np.float32)}
        session.run(["embeddings"], inputs)


def rates(ways: Sequence[Callable[[], object]], count: int, rounds: int) -> list[float]:
    """Each one's best images a second. They take turns."""
    best = [0.0] * len(ways)
    for _ in range(rounds):
        for index, way in enumerate(ways):
            began = time.perf_counter()
            way()
            best[index] = max(best[index], count / (time.perf_counter() - began))
    return best


def with_encoder(model: Model, name: str) -> Model:
    config = model.config.replace({"encoder.name": name, "encoder.size": SIZE})
    backbone = Backbone(name, SIZE, weights_file(config.encoder))
    return replace(model, config=config, network=EncoderNetwork(config.encoder, backbone).eval())


def peak_memory(archive: Path, folder: Path, count: int) -> None:
    """CIFAR-100's pictures, turned further each time they run out, as JPEGs, 100 to a class."""
    with zipfile.ZipFile(archive) as zipped:
        names = sorted(name for name in zipped.namelist() if name.endswith(".png"))
        pictures = [PIL.Image.open(io.BytesIO(zipped.read(n))).resize((64, 64)) for n in names]
        for number in range(count):
            picture = pictures[number % len(names)].rotate(17 * (number // len(names)))
            (file := folder / "many" / str(number // 100) / f"{number}.jpg").parent.mkdir(
                parents=True, exist_ok=True
            )
            picture.save(file)
    flags = [f"--set={key}={value}" for key, value in DEAREST.items()]
    flags += f"--workers 1 --trials 1 --encoder {VIT} --runs".split()
    command = [
        "-m",
        "hpo",
        "launch",
        "--images",
        str(folder / "many"),
        *flags,
        str(folder / "runs"),
    ]
    seconds, megabytes = measured(command, folder)
    print(
        f"{count:,} photographs: {seconds:.0f} s, and {megabytes:,.0f} MB in the largest process."
    )


def main(
    data: Annotated[Path, typer.Option(envvar="HPO_DATA")], rounds: int = 2, memory: int = 0
) -> None:
    base, cores, rows = pretrained_model(find_device(HOST)), torch.get_num_threads(), []
    with TemporaryDirectory() as name:
        root, archive = Path(name), data / "photos" / "grocery.zip"
        if memory:
            return peak_memory(data / "photos" / "cifar100.zip", root, memory)
        kinds = {"348 px": (96, None), "12 megapixels": (32, PHONE)}
        files = {kind: write_files(archive, root / kind, *each) for kind, each in kinds.items()}
        for encoder in PINNED:
            model, theirs = with_encoder(base, encoder), plain_model(encoder, SIZE)
            export_onnx(model, root / "model.onnx")
            session = onnxruntime.InferenceSession(root / "model.onnx")
            for kind, paths in files.items():
                ways = [partial(plain, theirs, root / kind, workers) for workers in (0, cores)]
                ways += [
                    partial(through_onnx, session, model.width, root / kind, n) for n in (0, cores)
                ]
                *others, ours = rates(
                    [*ways, partial(Predictor(model).embed, paths)], len(paths), rounds
                )
                found = max(others[:2]), max(others[2:]), ours, ours / max(others[:2])
                rows.append(
                    [encoder, kind, *(f"{each:.1f}" for each in found[:3]), f"{found[3]:.2f}"]
                )
    print_table(("Images a second", "JPEG", "Plain timm", "onnxruntime", "hpo", "Over plain"), rows)


if __name__ == "__main__":
    typer.run(main)
