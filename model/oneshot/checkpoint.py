"""A training's whole state in one safetensors file. Going on from it gives the same result."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor

from oneshot.errors import InputError
from oneshot.stopping import Result
from oneshot.tensor_file import write_tensors
from oneshot.training import Trainer

FORMAT = 1


def save_checkpoint(trainer: Trainer, path: Path) -> None:
    progress = {"steps": trainer.steps, "history": [asdict(each) for each in trainer.history]}
    write_tensors(path, _state(trainer), {"format": FORMAT, **progress})


def resume(trainer: Trainer, path: Path) -> bool:
    """Put a new trainer where a checkpoint of its config left off, and say if there was one."""
    if not path.exists():
        return False
    try:
        with safe_open(path, "pt") as file:
            progress = {key: json.loads(value) for key, value in file.metadata().items()}
            trainer.steps = progress["steps"]
            trainer.history = [Result(**each) for each in progress["history"]]
            # The saved velocities are in units of the rate at which the last step was taken.
            trainer.step.optimiser.start_epoch(max(trainer.steps - 1, 0) // trainer.steps_per_epoch)
            for name, tensor in _state(trainer).items():
                tensor.copy_(file.get_tensor(name))
    except SafetensorError:
        raise InputError(f"The checkpoint {path} is damaged: delete it to start again.") from None
    return True


def _state(trainer: Trainer) -> dict[str, Tensor]:
    state = trainer.network.state_dict(prefix="network.") | trainer.best.state_dict(prefix="best.")
    if trainer.config.schedule.average:
        state |= trainer.scored.state_dict(prefix="average.")
    return state | {f"velocity.{i}": v for i, v in enumerate(trainer.step.optimiser.velocities)}
