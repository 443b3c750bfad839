"""Stand-ins for what this machine may lack: GPUs with their driver, and a container's limits."""

from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import psutil
import torch

from hpo.runtime.machine import placement
from oneshot.nn import gpus

GB = 10**9


@dataclass
class Card:
    capability: tuple[int, int] = (9, 0)
    free: int = 80 * GB
    mode: str = "Default"


class Cuda:
    """Replaces the calls in `torch.cuda`, and `nvidia-smi`. `contexts` holds the GPUs opened."""

    def __init__(self, monkeypatch, folder, cards, driver_works=True):
        self.cards, self.driver_works, self.current, self.contexts = cards, driver_works, 0, set()
        calls = {
            "device_count": lambda: len(cards),  # NVML counts them whatever CUDA makes of them
            "is_available": lambda: driver_works and bool(cards),
            "get_arch_list": lambda: ["sm_75", "sm_80", "sm_86", "sm_90", "compute_120"],
            "get_device_capability": lambda device: cards[self._index(device)].capability,
            "get_device_properties": lambda device: SimpleNamespace(
                uuid=f"card-{self._index(device)}", total_memory=80 * GB
            ),
            "mem_get_info": lambda device: (cards[self.open(device)].free, 80 * GB),
            "empty_cache": self.open,
            "synchronize": self.open,
            "set_device": lambda device: setattr(self, "current", self.open(device)),
            "device": self._scope,
        }
        for name, call in calls.items():
            monkeypatch.setattr(torch.cuda, name, call)
        # The driver's order need not be CUDA's.
        rows = [f"GPU-card-{n}, {c.free >> 20}, {c.mode}" for n, c in enumerate(cards)][::-1]
        (program := folder / "nvidia-smi").write_text("\necho ".join(["#!/bin/sh", *rows]))
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=":")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        gpus.gpu_names.cache_clear()

    def open(self, device=None):
        self.contexts.add(index := self._index(device))
        return index

    def _index(self, device):
        if not self.driver_works:
            raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040).")
        return self.current if device is None else getattr(device, "index", device)

    @contextmanager
    def _scope(self, device):
        before, self.current = self.current, self._index(device)
        try:
            yield
        finally:
            self.current = before


def machine(monkeypatch, folder, cores, free=1000 * GB, quota=None, limits=None):
    """A host, on which this process is in the control group pod/app. `limits` are of memory."""
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(cores)), raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: quota or cores)
    memory = SimpleNamespace(total=2 * free, available=free)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=GB // 2))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (folder / "pod" / "app").mkdir(parents=True)
    (folder / "cgroup").write_text("0::/pod/app\n")
    for group, limit in (limits or {}).items():
        (folder / group / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(placement, "CGROUPS", folder)
    monkeypatch.setattr(placement, "OWN_CGROUP", folder / "cgroup")
