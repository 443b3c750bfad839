"""The one place that tells devices apart: their names, precision and memory."""

import gc
import platform
import resource
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import psutil
import torch
from torch import Tensor

from oneshot.errors import InputError

HOST = "cpu"


def gpu_names() -> list[str]:
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())]


def find_device(name: str | None = None) -> "Device":
    """The device that was asked for and no other; with no name, the first GPU or else the CPU."""
    gpus = gpu_names()
    wanted = {None: (*gpus, HOST)[0], "cuda": "cuda:0"}.get(name, name)
    if wanted is None or wanted not in (HOST, *gpus):
        raise InputError(f"There is no device {name!r} here: use {' or '.join([HOST, *gpus])}.")
    return Device(torch.device(wanted))


def is_out_of_memory(error: BaseException) -> bool:
    # The host's allocator raises a plain RuntimeError.
    refused = isinstance(error, RuntimeError) and "can't allocate memory" in str(error)
    return refused or isinstance(error, torch.OutOfMemoryError | MemoryError)


@dataclass(frozen=True)
class Device:
    target: torch.device

    def __str__(self) -> str:
        return str(self.target)

    @property
    def is_gpu(self) -> bool:
        return self.target.type == "cuda"

    @property
    def model(self) -> str:
        if self.is_gpu:
            return torch.cuda.get_device_name(self.target)
        return f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"

    @property
    def has_bfloat16(self) -> bool:
        """Whether the hardware computes in bfloat16. Emulated, it is about ten times slower."""
        if self.is_gpu:
            return torch.cuda.get_device_capability(self.target)[0] >= 8
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    @property
    def gains_by_bfloat16(self) -> bool:
        """Intel's CPUs gain only with AMX, which some virtual machines hide.

        Without it they multiply bfloat16 at about half the rate of float32.
        """
        if self.is_gpu or not self.has_bfloat16:
            return self.has_bfloat16
        cpu = torch.cpu.get_capabilities()
        return bool(cpu["amx_bf16"] or cpu["sse4a"])  # only AMD has SSE4a

    def precision(self, asked: str) -> str:
        if asked == "auto":
            return "bfloat16" if self.gains_by_bfloat16 else "float32"
        if asked == "tf32" and not self.is_gpu:
            return "float32"  # TF32 is leave to round float32 products, which a CPU never does.
        if asked == "bfloat16" and not self.has_bfloat16:
            raise InputError(f'{self} has no native bfloat16: set training.precision to "auto".')
        return asked

    @contextmanager
    def arithmetic(self, precision: str) -> Iterator[None]:
        """Make this the current device, with repeatable kernels that round as allowed."""
        if not self.is_gpu:
            yield
            return
        rounds = precision != "float32"
        with (
            torch.cuda.device(self.target),
            torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=rounds),
        ):
            before = torch.backends.cuda.matmul.allow_tf32
            torch.backends.cuda.matmul.allow_tf32 = rounds
            try:
                yield
            finally:
                torch.backends.cuda.matmul.allow_tf32 = before

    def autocast(self, precision: str) -> AbstractContextManager[Any]:
        kind = self.target.type if self.is_gpu else HOST
        return torch.autocast(kind, torch.bfloat16, precision == "bfloat16", cache_enabled=False)

    def pinned_scalar(self) -> Tensor:
        """A host scalar that the device can write to without making the host wait."""
        return torch.zeros((), pin_memory=self.is_gpu)

    def wait(self) -> None:
        if self.is_gpu:
            torch.cuda.synchronize(self.target)

    def total_memory(self) -> int:
        """The bytes that this process could have if it were alone."""
        if self.is_gpu:
            return torch.cuda.mem_get_info(self.target)[1]
        total, limit = psutil.virtual_memory().total, resource.getrlimit(resource.RLIMIT_AS)[0]
        unlimited = limit == resource.RLIM_INFINITY
        return total if unlimited else min(total, limit - psutil.Process().memory_info().vms)

    def free_memory(self) -> int:
        """Bytes free on a GPU."""
        return torch.cuda.mem_get_info(self.target)[0]

    def release_memory(self) -> None:
        """Hand back what an ended training held, for the other workers on this GPU."""
        if self.is_gpu:
            gc.collect()
            torch.cuda.empty_cache()
