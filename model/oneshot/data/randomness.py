"""Independent random streams from one seed, so that any epoch can be drawn without the others."""

import hashlib

import torch


def stream(seed: int, purpose: str) -> torch.Generator:
    digest = hashlib.sha256(f"{seed} {purpose}".encode()).digest()
    return torch.Generator().manual_seed(int.from_bytes(digest[:7]))
