"""A training's whole state in one safetensors file. Going on from it gives the same result."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from hpo.tables import Layout, check_format
from oneshot.data.tensor_file import write_tensors
from oneshot.errors import InputError
from oneshot.nn.weights import stored_tensors
from oneshot.training.stopping import Result
from oneshot.training.trainer import Trainer

FORMAT = 1
_RESULT = Layout(Result, "epoch error best_error best_epoch cost stop")


class DamagedCheckpointError(InputError):
    """A checkpoint cannot be read, and the training must start again."""


def save_checkpoint(trainer: Trainer, path: Path) -> None:
    progress = {"steps": trainer.steps, "history": list(map(_RESULT.write, trainer.history))}
    write_tensors(path, _state(trainer), {"format": FORMAT, **progress})


@torch.no_grad()
def resume(trainer: Trainer, path: Path) -> bool:
    """Put a new trainer where a checkpoint of its config left off, and say if there was one."""
    if not path.exists():
        return False
    try:
        with safe_open(path, "pt") as file:
            progress = {key: json.loads(value) for key, value in (file.metadata() or {}).items()}
            check_format(path, progress.get("format", 1), FORMAT)
            trainer.steps = progress["steps"]
            trainer.history = list(map(_RESULT.read, progress["history"]))
            # The saved velocities are in units of the rate at which the last step was taken.
            trainer.step.optimiser.start_epoch(max(trainer.steps - 1, 0) // trainer.steps_per_epoch)
            for name, tensor in _state(trainer).items():
                tensor.copy_(file.get_tensor(name))
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise DamagedCheckpointError(
            f"The checkpoint {path} is damaged: delete it to start again."
        ) from None
    return True


def last_result(path: Path) -> Result | None:
    """A checkpoint's last validation, if it can be read. Its tensors are not loaded."""
    try:
        with safe_open(path, "pt") as file:
            return _RESULT.read(json.loads((file.metadata() or {})["history"])[-1])
    except (OSError, SafetensorError, LookupError, TypeError, ValueError):
        return None


def _state(trainer: Trainer) -> dict[str, Tensor]:
    state = stored_tensors(trainer.network, "network.") | stored_tensors(trainer.best, "best.")
    if trainer.config.schedule.average:
        state |= stored_tensors(trainer.scored, "average.")
    # Velocities are numbered block by block, each one's weights before its gains and biases.
    parameters = [
        parameter
        for _, block in trainer.network.by_layer()
        for parameter in sorted(block.parameters(), key=lambda each: each.dim() == 1)
    ]
    velocities = trainer.step.optimiser.velocities
    return state | {f"velocity.{i}": velocities[each] for i, each in enumerate(parameters)}
