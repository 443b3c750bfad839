import numpy as np
import pytest

from benchmarks.search.__main__ import run_method
from benchmarks.search.problems import curves_file, problem_study, read_recordings
from benchmarks.search.surrogate import Surrogate
from benchmarks.search.verdict import Record, compute_ratio


def test_searches_run_on_the_recorded_curves_and_pay_for_every_epoch():
    recordings = read_recordings(curves_file("omniglot"))[:60]
    surrogate = Surrogate(problem_study("omniglot"), recordings)
    unpruned, ours, alone = (
        run_method(method, "omniglot", surrogate, [0], (12,))
        for method in ("no ladder", "hpo", "no finalists")
    )
    # A trial is a third of a retraining, and the finalists are three configs on two seeds.
    assert unpruned.compute.item() == pytest.approx((12 + 6) / 3, rel=0.15)
    assert (ours.compute - alone.compute).item() == pytest.approx(6 / 3, rel=0.15)
    halving, whole = (
        run_method(m, "omniglot", surrogate, [0], (12,)) for m in ("TPE + halving", "TPE")
    )
    assert halving.compute.item() < whole.compute.item()


@pytest.mark.parametrize(
    ("errors", "ratio"), [([0.3, 0.2, 0.1], 0.2), ([0.1, 0.3, 0.1], 0.4), ([0.1, 0.1, 0.3], np.inf)]
)
def test_a_peers_result_counts_as_reached_only_once_it_is_kept(errors, ratio):
    def record(compute, error):
        return Record((1, 2, 3), np.array([compute] * 2), np.array([error] * 2))

    peer = record([1.0, 5.0, 10.0], [0.5, 0.4, 0.25])
    assert compute_ratio(record([1.0, 2.0, 4.0], errors), peer, 3) == (ratio,) * 3
