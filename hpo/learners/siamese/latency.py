"""How long a trial's model takes to embed one image, on one core of this machine."""

import copy
import time

import torch

from oneshot.data.randomness import stream
from oneshot.inference.model import model_scorer
from oneshot.nn.devices import HOST, find_device
from oneshot.nn.network import new_network
from oneshot.nn.threads import using_threads
from oneshot.training.checkpoint import AnyTrainer

LEAST_CALLS, SECONDS = 5, 0.1


def latency(trainer: AnyTrainer) -> float:
    """In milliseconds of this thread's own CPU time, which leaves out any wait for a busy core.

    It is that of the quickest call, whose caches other workers disturbed least.
    """
    config, host = trainer.config, find_device(HOST)
    if config.pretrained:
        network = copy.deepcopy(trainer.network).to(host.target)
    else:  # as it is saved, without the training's own convolutions
        network = new_network(config, stream(0, "latency"))
    scorer, shape = model_scorer(config, network, host), config.input
    image = torch.zeros(1, shape.channels, shape.size, shape.size, dtype=torch.uint8)
    times: list[float] = []
    with using_threads(1):
        while len(times) < LEAST_CALLS or sum(times[1:]) < SECONDS:
            began = time.thread_time()
            scorer.embed(image)
            times.append(time.thread_time() - began)
    return round(1000 * min(times), 3)
