"""What changes from epoch to epoch: rates, momenta, and when to validate and stop."""

from collections.abc import Collection

from oneshot.config.schema import Config, Layer, Schedule

FIRST_MOMENTUM = 0.5


def learning_rate(layer: Layer, schedule: Schedule, epochs_done: int) -> float:
    return layer.learning_rate * schedule.decay**epochs_done


def momentum(layer: Layer, schedule: Schedule, epochs_done: int) -> float:
    """A straight line from 0.5 to the layer's own momentum. A lower one holds from the start."""
    if epochs_done >= schedule.momentum_ramp or layer.momentum <= FIRST_MOMENTUM:
        return layer.momentum
    return FIRST_MOMENTUM + (layer.momentum - FIRST_MOMENTUM) * epochs_done / schedule.momentum_ramp


def validates_after(config: Config, epoch: int, also: Collection[int] = ()) -> bool:
    return is_due(epoch, config.validation.every) or epoch in (config.training.epochs, *also)


def is_due(epoch: int, every: int) -> bool:
    """True after epochs 1, 2, 4, ..., and then `every` so many."""
    return epoch.bit_count() == 1 if epoch < every else epoch % every == 0
