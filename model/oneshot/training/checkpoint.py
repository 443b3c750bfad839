"""A training's whole state in one safetensors file. Going on from it gives the same result."""

from pathlib import Path

import torch

from hpo.files.toml import check_format
from oneshot.data.tensor_file import DamagedError, read_tensors, write_tensors
from oneshot.errors import InputError
from oneshot.training.encoder_trainer import EncoderTrainer
from oneshot.training.stopping import Result
from oneshot.training.trainer import Trainer

FORMAT = 1

AnyTrainer = Trainer | EncoderTrainer


class DamagedCheckpointError(InputError):
    """A checkpoint cannot be read, and the training must start again."""


def save_checkpoint(trainer: AnyTrainer, path: Path) -> None:
    progress = {"steps": trainer.steps, "history": list(map(vars, trainer.history))}
    write_tensors(path, trainer.state(), {"format": FORMAT, **progress})


@torch.no_grad()
def resume(trainer: AnyTrainer, path: Path) -> bool:
    """Put a new trainer where a checkpoint of its config left off, and say if there was one."""
    if not path.exists():
        return False
    try:
        tensors, progress = read_tensors(path)
        check_format(path, progress.get("format", 1), FORMAT)
        state = trainer.state()
        pairs = ((tensor, tensors[name]) for name, tensor in state.items())
        fits = all((ours.shape, ours.dtype) == (saved.shape, saved.dtype) for ours, saved in pairs)
        if not (fits and type(progress["steps"]) is int and progress["steps"] >= 0):
            raise DamagedError
        trainer.steps = progress["steps"]
        trainer.history = [Result(**each) for each in progress["history"]]
        # The saved velocities are in units of the rate at which the last step was taken.
        trainer.optimiser.start_epoch(max(trainer.steps - 1, 0) // trainer.steps_per_epoch)
        for name, tensor in state.items():
            tensor.copy_(tensors[name])
    except (DamagedError, KeyError, TypeError, ValueError):
        raise DamagedCheckpointError(
            f"The checkpoint {path} is damaged: delete it to start again."
        ) from None
    return True
