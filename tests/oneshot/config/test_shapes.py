import torch

from hpo.learners.siamese.study_file import load_config
from oneshot.config.shapes import GPU_PIXELS, training_bytes
from oneshot.nn.network import SiameseNetwork


def test_the_estimate_of_memory_holds_what_validation_embeds_at_once_on_a_gpu():
    config = load_config("omniglot-gpu", {"conv1.filters": 256, "batch.classes": 2})
    with torch.device("meta"):
        first = SiameseNetwork(config).layers["conv1"]
        convolved = first.linear(torch.empty(GPU_PIXELS // 105**2, 1, 105, 105))
    alive = convolved.nbytes + first.pool(convolved).nbytes
    assert 4e9 < alive < training_bytes(config) < 4 * alive
