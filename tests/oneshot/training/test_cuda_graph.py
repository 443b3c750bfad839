"""Against a stand-in that, like torch, frees a stream's cuBLAS workspace with any graph."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from oneshot.nn.devices import find_device
from oneshot.training.cuda_graph import CudaGraphRunner
from tests.simulated import Card, Cuda


@pytest.fixture
def cuda(monkeypatch, tmp_path):
    cuda = Cuda(monkeypatch, tmp_path, [Card(), Card()])
    cuda.workspace, cuda.replays, cuda.capture_fails = None, 0, False

    class Graph:
        workspace = None

        def capture_begin(self, pool=None):
            self.workspace = cuda.workspace = cuda.workspace or object()

        def capture_end(self):
            if cuda.capture_fails:
                raise RuntimeError("CUDA error: operation failed due to a previous error")

        def replay(self):
            assert self.workspace is cuda.workspace, "it uses a workspace that has been freed"
            cuda.replays += 1

        def reset(self):
            if self.workspace:
                self.workspace = cuda.workspace = None

        def pool(self):
            return 0, 1

        __del__ = reset

    def stream(device):
        return SimpleNamespace(device=device, wait_stream=lambda _: None)

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "Stream", stream)
    monkeypatch.setattr(torch.cuda, "current_stream", stream)
    monkeypatch.setattr(torch.cuda, "stream", lambda _: nullcontext(cuda.open()))
    return cuda


def test_a_graph_that_is_recorded_again_keeps_its_workspace(cuda):
    runner, calls = CudaGraphRunner(find_device("cuda:1"), capture=True), []
    for _ in range(3):
        for _ in range(3):
            runner(lambda: calls.append(cuda.current))
        runner.outdate()
    assert (calls, cuda.replays) == ([1] * 4, 8)  # one warm-up, and three recordings
    assert cuda.contexts == {1}


def test_running_out_of_memory_while_recording_is_what_is_raised(cuda):
    def work():
        raise torch.OutOfMemoryError

    runner = CudaGraphRunner(find_device("cuda:0"), capture=True)
    runner(lambda: None)
    cuda.capture_fails = True
    with pytest.raises(torch.OutOfMemoryError):
        runner(work)
