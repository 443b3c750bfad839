"""An objective of a user's own that trains on its worker's device, and can be paused."""

from typing import Any

import optuna
import torch

STEPS = 8


def objective(trial: Any) -> float:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    rate, weights = (
        trial.suggest_float("rate", 1e-3, 0.5, log=True),
        torch.ones(1000, device=device),
    )
    if trial.checkpoint:
        weights = torch.load(trial.checkpoint / "weights.pt", device)
    for step in range(trial.step + 1, STEPS + 1):
        weights *= 1 - rate
        loss = weights.square().mean().item()
        trial.report(
            loss, step, save=lambda folder, w=weights: torch.save(w, folder / "weights.pt")
        )
        if trial.should_prune():
            raise optuna.TrialPruned
    return weights.square().mean().item()
