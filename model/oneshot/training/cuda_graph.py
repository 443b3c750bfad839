"""Recording a training step once, and replaying it."""

from collections.abc import Callable
from contextlib import suppress

import torch

from oneshot.nn.devices import Device


class CudaGraphRunner:
    """Calls `work`; on a GPU it records the kernels once and from then on replays them.

    `work` must read its inputs from, and leave its outputs in, tensors that stay where they are.
    """

    def __init__(self, device: Device, capture: bool) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device.target) if capture and device.is_gpu else None
        self.graph: torch.cuda.CUDAGraph | None = None
        self.warm = False
        self.current = False

    def outdate(self) -> None:
        """Record again at the next call, because a Python number that `work` reads has changed."""
        self.current = False

    def __call__(self, work: Callable[[], None]) -> None:
        if self.stream is None:
            work()
            return
        with self.device.current():
            if not self.current:
                caller = torch.cuda.current_stream(self.stream.device)
                self.stream.wait_stream(caller)
                with torch.cuda.stream(self.stream):
                    if self.warm:
                        self._record(work)
                    else:
                        work()  # cuDNN and cuBLAS set themselves up here, which a graph cannot hold
                caller.wait_stream(self.stream)
                self.warm = True
            if self.graph is not None:
                self.graph.replay()

    def _record(self, work: Callable[[], None]) -> None:
        # Dropping a graph frees its stream's cuBLAS workspace, even if a newer graph uses that too
        # (pytorch/pytorch#193402). So the old one goes first, once its replays have ended.
        if self.graph is not None:
            self.device.wait()
            self.graph.reset()
            self.graph = None
        torch.cuda.empty_cache()  # a graph has its own pool, and cannot use any other's memory
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        try:
            work()
        except BaseException:
            with suppress(RuntimeError):  # which would hide the cause, such as a lack of memory
                graph.capture_end()
            raise
        graph.capture_end()
        self.graph, self.current = graph, True
