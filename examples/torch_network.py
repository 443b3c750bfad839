"""A PyTorch network on scikit-learn's digits. A trial that is killed goes on from its checkpoint.

hpo launch examples/torch_network.py:objective --steps 20 --trials 30
"""

import optuna
import torch
from sklearn.datasets import load_digits
from torch import nn

EPOCHS = 20

pixels, digits = (torch.tensor(each) for each in load_digits(return_X_y=True))
pixels = pixels.float() / 16
TRAIN, VALIDATION = torch.arange(1200), torch.arange(1200, len(digits))


def objective(trial):
    torch.manual_seed(trial.seed)
    width = trial.suggest_int("width", 16, 256, log=True)
    network = nn.Sequential(nn.Linear(64, width), nn.ReLU(), nn.Linear(width, 10))
    optimiser = torch.optim.AdamW(
        network.parameters(),
        lr=trial.suggest_float("rate", 1e-4, 1e-1, log=True),
        weight_decay=trial.suggest_float("decay", 1e-4, 1.0, log=True),
    )
    if trial.checkpoint:
        weights, state = torch.load(trial.checkpoint / "state.pt")
        network.load_state_dict(weights)
        optimiser.load_state_dict(state)

    def save(folder):
        torch.save([network.state_dict(), optimiser.state_dict()], folder / "state.pt")

    for epoch in range(trial.step + 1, EPOCHS + 1):
        # An order that depends on the epoch alone makes a resumed trial end as an unbroken one.
        order = torch.Generator().manual_seed(trial.seed + epoch)
        for batch in TRAIN[torch.randperm(len(TRAIN), generator=order)].split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(pixels[batch]), digits[batch]).backward()
            optimiser.step()
        with torch.no_grad():
            loss = nn.functional.cross_entropy(network(pixels[VALIDATION]), digits[VALIDATION])
        trial.report(loss, epoch, save=save)
        if trial.should_prune():
            raise optuna.TrialPruned()
    return loss
