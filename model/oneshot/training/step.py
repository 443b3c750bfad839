"""One training step: gather, distort, embed, score, update. Nothing here waits for the device."""

import torch
from torch import Tensor

from oneshot.config.schema import Config
from oneshot.data.augmentation import distort, warp_basis
from oneshot.data.batches import Plan
from oneshot.nn.devices import Device
from oneshot.nn.loss import n_pair_loss, pair_loss
from oneshot.nn.network import SiameseNetwork
from oneshot.training.cuda_graph import CudaGraphRunner
from oneshot.training.optimiser import LayerwiseSGD

SEAM = 8  # the halves of a spliced class blend over about a quarter of the image


class Step:
    def __init__(
        self, config: Config, network: SiameseNetwork, images: Tensor, device: Device
    ) -> None:
        self.config, self.network, self.device = config, network, device
        self.precision = device.precision(config.training.precision)
        self.optimiser = LayerwiseSGD(config, network)
        self.images = images.to(device.target)
        self.basis = warp_basis(config.distortion, config.image.size).to(device.target)
        self.loss = torch.zeros((), device=device.target)
        self.plan: Plan = {}
        # The place in the plan lives on the device, so a replayed step needs nothing from the host.
        self.cursor = torch.zeros(1, dtype=torch.long, device=device.target)
        self.runner = CudaGraphRunner(device, config.training.capture)

    def start_epoch(self, epochs_done: int, plan: Plan, at_step: int = 0) -> None:
        for key, values in plan.items():
            if key not in self.plan:
                self.plan[key] = torch.empty_like(values, device=self.device.target)
            self.plan[key].copy_(values, non_blocking=True)
        self.cursor.fill_(at_step)
        if self.optimiser.start_epoch(epochs_done):
            self.runner.outdate()

    def __call__(self) -> None:
        self.runner(self._update)

    def _update(self) -> None:
        with self.device.arithmetic(self.precision):
            self.backward()
            self.optimiser.step()
            self.cursor += 1

    def backward(self) -> None:
        """Leave the current batch's loss in `self.loss` and its gradients on the network."""
        batch = {key: values.index_select(0, self.cursor)[0] for key, values in self.plan.items()}
        images = self.images.index_select(0, batch["index"]) / 255
        if "partner" in batch:
            halves = self.images.index_select(0, batch["partner"]) / 255
            side = (batch["cut"] @ self.basis[:, :3].T).view(-1, 1, *images.shape[2:])
            images = images.lerp(halves, (SEAM * side + 0.5).clamp(0, 1))
        images = distort(images, batch["warp"], self.basis)
        if "light" in batch:
            images = torch.addcmul(batch["light"][:, 1], images, batch["light"][:, 0]).clamp(0, 1)
        with self.device.autocast(self.precision):
            embeddings = self.network(images)
        if "same" in batch:
            loss = pair_loss(self.network.head, embeddings, batch["same"])
        else:
            loss = n_pair_loss(self.network.head, embeddings, self.config.batch.drawers)
        torch.autograd.backward(loss)
        self.loss.copy_(loss.detach())
