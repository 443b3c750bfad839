"""Recording a training step once, and replaying it."""

from collections.abc import Callable

import torch

from oneshot.nn.devices import Device


class CudaGraphRunner:
    """Calls `work`; on a GPU it records the kernels once and from then on replays them.

    `work` must read its inputs from, and leave its outputs in, tensors that stay where they are.
    """

    def __init__(self, device: Device, capture: bool) -> None:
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
        if self.graph is None:
            torch.cuda.empty_cache()  # a graph has its own pool, and cannot use the warm-up's
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(pool=self.graph.pool() if self.graph else None)
        try:
            work()
        finally:
            graph.capture_end()
        self.graph, self.current = graph, True
