"""Choosing a device and computing on it, with simulated GPUs."""

import resource
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch

from hpo.learners.base import Job, LostError, Resources, TrialError
from hpo.learners.siamese import run
from hpo.learners.siamese.study_file import load_config, load_study
from oneshot.errors import InputError
from oneshot.nn.devices import Device, find_device, is_out_of_memory
from oneshot.nn.gpus import gpu_names
from tests.simulated import GB, Card, Cuda

OUT_OF_MEMORY = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
    torch.AcceleratorError("CUDA error: out of memory\nCUDA kernel errors might be reported later"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes."),
]
CONVOLVE_WITH_NO_ROOM = """
import resource, psutil, torch
from oneshot.nn.devices import is_out_of_memory

torch.set_num_threads(1)
first, second = ((torch.ones(8, n, 16, 16), torch.ones(16, n, 3, 3)) for n in (16, 24))
torch.conv2d(*first)
limits = resource.getrlimit(resource.RLIMIT_AS)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms, limits[1]))
try:
    torch.conv2d(*second)
except Exception as error:
    resource.setrlimit(resource.RLIMIT_AS, limits)
    print(is_out_of_memory(error), error)
"""


def test_only_a_gpu_that_torch_has_kernels_for_is_chosen(monkeypatch, tmp_path, caplog):
    Cuda(monkeypatch, tmp_path, [Card(each) for each in ((7, 0), (8, 9), (10, 0), (13, 1))])
    assert gpu_names() == ("cuda:1", "cuda:3")  # by sm_86, and by compute_120
    assert str(find_device("cpu")) == "cpu"
    assert [str(find_device(name)) for name in (None, "cuda")] == ["cuda:1", "cuda:1"]
    assert [message.rpartition(":")[0] for message in caplog.messages] == [
        "Passing over cuda:0",
        "Passing over cuda:2",
    ]
    with pytest.raises(InputError, match="no device 'cuda:0' here: use cpu or cuda:1 or cuda:3"):
        find_device("cuda:0")


def test_the_hosts_own_refusal_is_out_of_memory_and_other_errors_are_not():
    with pytest.raises(RuntimeError) as refused:
        torch.empty(2**60, dtype=torch.uint8)
    assert is_out_of_memory(refused.value)
    assert not is_out_of_memory(RuntimeError("CUDA error: an illegal memory access"))
    assert not is_out_of_memory(ValueError("CUDA error: out of memory"))
    assert not is_out_of_memory(RuntimeError("could not create a primitive descriptor for a sum"))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux")
def test_no_room_for_a_new_convolution_kernel_is_out_of_memory():
    said = subprocess.check_output([sys.executable, "-c", CONVOLVE_WITH_NO_ROOM], timeout=120)
    assert said.startswith(b"True"), said


@pytest.mark.parametrize("error", OUT_OF_MEMORY, ids=lambda error: str(error)[:30])
def test_a_worker_that_runs_out_of_memory_blames_the_right_party_and_keeps_to_its_gpu(
    monkeypatch, tmp_path, error
):
    cuda = Cuda(monkeypatch, tmp_path, [Card(), Card()])

    def trainer(*_):
        cuda.open()  # as any call does that names no device
        raise error

    monkeypatch.setattr(run, "new_trainer", trainer)
    runner, small, spec = run.Runner(None), load_config("demo"), load_study("demo")
    huge = small.replace({"batch.classes": 256, "batch.drawers": 20, "fc.width": 16384})
    job = Job({}, 0, tmp_path / "none", Resources("cuda:1"))
    with pytest.raises(LostError, match="something else has taken the memory of cuda:1"):
        runner.start(small, job, spec)
    with pytest.raises(TrialError, match="it ran out of memory on cuda:1"):
        runner.start(huge, job, spec)
    assert cuda.contexts == {1}


def test_a_training_in_a_host_program_opens_only_its_own_gpu(monkeypatch, tmp_path):
    cuda = Cuda(monkeypatch, tmp_path, [Card(), Card()])
    monkeypatch.setattr(torch, "zeros", lambda *_, pin_memory: pin_memory and cuda.open())
    device = find_device("cuda:1")
    device.pinned_scalar()
    device.release_memory()
    assert (cuda.contexts, cuda.current) == ({1}, 0)


@contextmanager
def host_setting(owner, value):
    before, owner.fp32_precision = owner.fp32_precision, value
    try:
        yield
    finally:
        owner.fp32_precision = before
        # Only this puts back cuDNN's defaults, which ONNX export reads in later tests.
        torch.backends.cudnn.allow_tf32 = True


@pytest.mark.parametrize(
    ("precision", "convolutions"), [("float32", "ieee"), ("tf32", "tf32"), ("bfloat16", "tf32")]
)
def test_products_never_use_tf32_whatever_the_host_program_has_set(
    monkeypatch, tmp_path, precision, convolutions
):
    """The flags are torch's own, which it keeps without a GPU too."""
    Cuda(monkeypatch, tmp_path, [Card()])
    backends = torch.backends

    def flags():
        return backends.cuda.matmul.fp32_precision, backends.cudnn.conv.fp32_precision

    with host_setting(backends, "tf32"):
        with Device(torch.device("cuda:0")).arithmetic(precision):
            assert (*flags(), backends.cudnn.deterministic) == ("ieee", convolutions, True)
        assert (*flags(), backends.cudnn.deterministic) == ("tf32", "tf32", False)
    assert flags()[0] == "none"  # it still follows the general setting


def test_a_host_program_cannot_make_the_cpu_round_to_bfloat16():
    matmul = torch.backends.mkldnn.matmul
    with host_setting(matmul, "bf16"):
        with find_device("cpu").arithmetic("float32"):
            assert matmul.fp32_precision == "ieee"
        assert matmul.fp32_precision == "bf16"


def test_a_command_takes_the_emptiest_gpu_that_admits_it(monkeypatch, tmp_path):
    cards = [Card(free=GB), Card(free=40 * GB), Card(mode="Prohibited")]
    cuda = Cuda(monkeypatch, tmp_path, cards)
    assert {str(find_device(name)) for name in (None, "cuda")} == {"cuda:1"}
    assert str(find_device("cuda:0")) == "cuda:0" and not cuda.contexts
