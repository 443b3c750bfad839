from collections import Counter

import pytest

from hpo.runtime.placement import place

GB = 10**9


@pytest.mark.parametrize(
    ("free", "cores", "workers", "expected"),
    [
        ({}, 8, None, {("cpu", 1): 8}),
        ({}, 8, 2, {("cpu", 4): 2}),
        ({}, 2, 5, {("cpu", 1): 5}),
        ({"cuda:0": 80, "cuda:1": 80}, 16, None, {("cuda:0", 1): 4, ("cuda:1", 1): 4}),
        ({"cuda:0": 80, "cuda:1": 11}, 16, None, {("cuda:0", 1): 4, ("cuda:1", 1): 2}),
        ({"cuda:0": 80, "cuda:1": 80}, 16, 3, {("cuda:0", 1): 2, ("cuda:1", 1): 1}),
        ({"cuda:0": 80}, 2, None, {("cuda:0", 1): 2}),
        ({"cuda:0": 1}, 8, None, {("cuda:0", 1): 1}),
    ],
)
def test_workers_fill_the_cores_or_the_gpus_memory(free, cores, workers, expected):
    room = {gpu: gigabytes * GB for gpu, gigabytes in free.items()}
    placed = place(list(free) or ["cpu"], room, 5 * GB, cores, workers)
    assert Counter((each.device, each.threads) for each in placed) == expected
