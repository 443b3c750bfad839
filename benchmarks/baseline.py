"""The paper's network as plain PyTorch would train it: the yardstick for `benchmarks.speed`.

A DataLoader samples pairs and has torchvision distort each image, everything is float32, and
validation embeds both images of every pair.
"""

import random
from collections.abc import Iterator

import PIL.Image
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset
from torchvision import transforms

from oneshot.config.schema import WAYS
from oneshot.data.splits import EvalSplit, TrainSet

Pair = tuple[Tensor, Tensor, float]


class Siamese(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            *(nn.Conv2d(1, 64, 10), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(64, 128, 7), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(128, 128, 4), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(128, 256, 4), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(256 * 6 * 6, 4096), nn.Sigmoid()),
        )
        self.head = nn.Linear(4096, 1)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        logits: Tensor = self.head((self.embed(a) - self.embed(b)).abs())[:, 0]
        return logits


class SampledPairs(IterableDataset[Pair]):
    def __init__(self, pool: TrainSet) -> None:
        self.classes = [
            [PIL.Image.fromarray(image[0].numpy()) for image in pool.images[members]]
            for members in pool.members.split(pool.count.tolist())
        ]
        affine = transforms.RandomAffine(10, (2 / 105, 2 / 105), (0.8, 1.2), (-17, 17, -17, 17))
        self.distort = transforms.Compose([affine, transforms.ToTensor()])

    def __iter__(self) -> Iterator[Pair]:
        while True:
            same, (first, other) = random.random() < 0.5, random.sample(self.classes, 2)
            a, b = random.choice(first), random.choice(first if same else other)
            yield self.distort(a), self.distort(b), float(same)


class Baseline:
    def __init__(self, pool: TrainSet, device: torch.device, loaders: int, pairs: int) -> None:
        self.device, self.network = device, Siamese().to(device)
        self.optimiser = torch.optim.SGD(self.network.parameters(), 0.01, 0.9, weight_decay=2e-4)
        loader = DataLoader(SampledPairs(pool), pairs, num_workers=loaders, pin_memory=loaders > 0)
        self.batches = iter(loader)

    def step(self) -> float:
        a, b, same = (each.to(self.device) for each in next(self.batches))
        loss = nn.functional.binary_cross_entropy_with_logits(self.network(a, b), same.float())
        self.optimiser.zero_grad()
        torch.autograd.backward(loss)
        self.optimiser.step()
        return loss.item()

    @torch.no_grad()
    def validate(self, part: EvalSplit, tasks: int) -> float:
        right = 0
        for _ in range(tasks):
            table = random.choice(list(part.groups.values()))
            characters = random.sample(range(len(table)), WAYS)
            asker, shower = random.sample(range(table.shape[1]), 2)
            query = part.images[table[characters[0], asker]].expand(WAYS, -1, -1, -1)
            support = part.images[table[characters, shower]]
            scores = self.network(query.to(self.device) / 255, support.to(self.device) / 255)
            right += int(scores.argmax() == 0)
        return right / tasks
