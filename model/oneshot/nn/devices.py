"""The one place that tells devices apart: their names, precision and memory."""

import gc
import platform
import re
import resource
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import psutil
import torch
from torch import Tensor

from hpo.gpus import Gpu, listed_gpus
from oneshot.errors import InputError
from oneshot.nn.gpus import gpu_names

HOST = "cpu"

# Only torch's own CUDA allocator raises OutOfMemoryError. These others raise a RuntimeError.
_OUT_OF_MEMORY = re.compile(
    "DefaultCPUAllocator: (can't allocate|not enough) memory|std::bad_alloc|Cannot allocate memory"
    "|CUDA (driver )?error: out of memory|CU[A-Z]+_(STATUS_)?ALLOC_FAILED|CUDNN_.*ALLOCATION_FAILED"
    "|^could not create a primitive$"  # all that oneDNN says when it has no room for a new kernel
)


def find_device(name: str | None = None) -> "Device":
    """The device that was asked for and no other; with no name, the emptiest GPU or the CPU."""
    if name == HOST:
        return Device(torch.device(HOST))
    gpus = gpu_names()
    if name in (None, "cuda") and gpus[1:]:
        listed = listed_gpus()
        facts = {each: listed.get(Device(torch.device(each)).uuid, Gpu()) for each in gpus}
        name = max(gpus, key=lambda each: (not facts[each].prohibited, facts[each].free or 0))
    wanted = (*gpus, HOST)[0] if name is None else (*gpus, name)[0] if name == "cuda" else name
    if wanted not in (HOST, *gpus):
        raise InputError(f"There is no device {name!r} here: use {' or '.join([HOST, *gpus])}.")
    return Device(torch.device(wanted))


def is_out_of_memory(error: BaseException) -> bool:
    refused = isinstance(error, RuntimeError) and _OUT_OF_MEMORY.search(str(error)) is not None
    return refused or isinstance(error, torch.OutOfMemoryError | MemoryError)


@contextmanager
def _float32_as(operation: Any, precision: str) -> Iterator[None]:
    """Set `fp32_precision`, since the older `allow_tf32` flags raise once a program has."""
    if (before := operation.fp32_precision) == precision:
        yield
        return
    operation.fp32_precision = precision
    try:
        yield
    finally:
        operation.fp32_precision = "none"  # so that what was inherited stays so
        if operation.fp32_precision != before:
            operation.fp32_precision = before


@contextmanager
def _repeatable_cudnn() -> Iterator[None]:
    """Make cuDNN deterministic, without `cudnn.flags`, which would read `allow_tf32`."""
    cudnn = torch.backends.cudnn
    before = cudnn.enabled, cudnn.deterministic, cudnn.benchmark
    cudnn.enabled, cudnn.deterministic, cudnn.benchmark = True, True, False
    try:
        yield
    finally:
        cudnn.enabled, cudnn.deterministic, cudnn.benchmark = before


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
    def uuid(self) -> str:
        """A GPU's UUID, as `nvidia-smi` writes it."""
        return f"GPU-{torch.cuda.get_device_properties(self.target).uuid}"

    @property
    def has_bfloat16(self) -> bool:
        """Whether the hardware computes in bfloat16. Emulated, it is about ten times slower."""
        if self.is_gpu:
            return torch.cuda.get_device_capability(self.target)[0] >= 8
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    @property
    def gains_by_bfloat16(self) -> bool:
        """Whether bfloat16 is quicker. On Intel that takes AMX, which virtual machines may hide.

        Without it those CPUs multiply bfloat16 at about half the rate of float32.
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

    def current(self) -> AbstractContextManager[Any]:
        """A scope in which whatever names no GPU uses this one, and not the first."""
        return torch.cuda.device(self.target) if self.is_gpu else nullcontext()

    def make_current(self) -> None:
        """Make this the current device for good, in a process that uses no other."""
        if self.is_gpu:
            torch.cuda.set_device(self.target)

    @contextmanager
    def arithmetic(self, precision: str) -> Iterator[None]:
        """Make this the current device, with repeatable kernels that round as allowed.

        Only convolutions may use TF32, so the head's products never do. Whatever the host program
        has set is put back afterwards.
        """
        backends: Any = torch.backends
        matmul, convolution = backends.mkldnn.matmul, backends.mkldnn.conv
        if self.is_gpu:
            matmul, convolution = backends.cuda.matmul, backends.cudnn.conv
        rounding = "tf32" if self.is_gpu and precision != "float32" else "ieee"
        exact, rounded = _float32_as(matmul, "ieee"), _float32_as(convolution, rounding)
        with self.current(), _repeatable_cudnn() if self.is_gpu else nullcontext(), exact, rounded:
            yield

    def autocast(self, precision: str) -> AbstractContextManager[Any]:
        kind = self.target.type if self.is_gpu else HOST
        return torch.autocast(kind, torch.bfloat16, precision == "bfloat16", cache_enabled=False)

    def pinned_scalar(self) -> Tensor:
        """A host scalar that the device can write to without making the host wait."""
        with self.current():
            return torch.zeros((), pin_memory=self.is_gpu)

    def wait(self) -> None:
        if self.is_gpu:
            torch.cuda.synchronize(self.target)

    def total_memory(self) -> int:
        """The bytes that this process could have if it were alone."""
        if self.is_gpu:
            return int(torch.cuda.get_device_properties(self.target).total_memory)
        total, limit = psutil.virtual_memory().total, resource.getrlimit(resource.RLIMIT_AS)[0]
        unlimited = limit == resource.RLIM_INFINITY
        return total if unlimited else min(total, limit - psutil.Process().memory_info().vms)

    def free_memory(self) -> int:
        """Bytes free on a GPU. Asking opens a context on it."""
        return torch.cuda.mem_get_info(self.target)[0]

    def release_memory(self) -> None:
        """Hand back what an ended training held, for the other workers on this GPU."""
        if self.is_gpu:
            gc.collect()
            with self.current():
                torch.cuda.empty_cache()
