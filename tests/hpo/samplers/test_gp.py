import numpy as np
import pytest
from sklearn.gaussian_process.kernels import Matern

from hpo.samplers.gp import kernel as gp
from hpo.samplers.gp.acquisition import log_improvement
from hpo.samplers.gp.kernel import Posterior
from hpo.samplers.gp.observations import targets

KERNEL = gp.Kernel(0.8, 0.5, 0.1, 1.5, 0.01, 1.3, np.array([0.3, 2.0]))


def inputs(count, seed=0, levels=(0.0, 0.5, 1.0)):
    generator = np.random.default_rng(seed)
    features, trend = generator.random((count, 2)), generator.random(count)
    owner = np.arange(count).repeat(len(levels))
    return gp.Inputs(features[owner], trend[owner], np.tile(levels, count), owner)


def covariance(a, b):
    """Written out from the module's description, with scikit-learn's Matérn."""
    apart = (a.progress[:, None] - b.progress) ** 2
    surface = 0.8 * Matern([0.3, 2.0], nu=2.5)(a.features, b.features) * np.exp(-0.5 * apart)
    own = 0.1 * (a.owner[:, None] == b.owner) * np.exp(-1.5 * apart)
    level = gp.LEVEL_VARIANCE * np.exp(-gp.LEVEL_DRIFT * apart)
    grown = 1.3 ** (a.progress[:, None] + b.progress)
    return grown * (surface + own) + level + gp.TREND_VARIANCE * np.outer(a.trend, b.trend)


def some(inputs, rows):
    return gp.Inputs(*(each[rows] for each in vars(inputs).values()))


def test_the_posterior_is_the_textbooks():
    every = inputs(8)
    seen, middle, end = (some(every, slice(first, None, 3)) for first in range(3))
    values, noise = np.random.default_rng(1).normal(size=8), 0.01 + gp.JITTER
    inverse = np.linalg.inv(covariance(seen, seen) + noise * np.eye(8))

    def after(a, b):
        return np.diag(covariance(a, b) - covariance(a, seen) @ inverse @ covariance(seen, b))

    mean = covariance(end, seen) @ inverse @ (values - gp.TREND_MEAN * seen.trend)
    posterior, asked = Posterior(KERNEL, seen, values), (end.features, end.trend, end.owner)
    assert posterior.predict(*asked)[0] == pytest.approx(mean + gp.TREND_MEAN * end.trend)
    assert posterior.predict(*asked)[1] == pytest.approx(after(end, end) ** 0.5)
    revision = np.abs(after(middle, end)) / (after(middle, middle) + noise) ** 0.5
    assert posterior.revisions(*asked, np.array([0.5, 1.0]))[0] == pytest.approx(revision)


def test_a_running_trial_narrows_its_surroundings_and_moves_no_mean():
    rows, values = inputs(6, levels=(1.0,)), np.arange(5.0)
    asked = rows.features[5:], rows.trend[5:], None
    before, after = (
        Posterior(KERNEL, each, values).predict(*asked) for each in (some(rows, slice(5)), rows)
    )
    assert after[0] == pytest.approx(before[0]) and after[1] < 0.8 * before[1]


def test_the_fit_follows_the_true_gradient(monkeypatch):
    from scipy.optimize import approx_fprime, minimize

    def checked(function, start, **options):
        at = np.random.default_rng(0).normal(size=len(start)) / 2
        numerical = approx_fprime(at, lambda scores: function(scores)[0], 1e-6)
        assert function(at)[1] == pytest.approx(numerical, rel=1e-3, abs=1e-3)
        calls.append(at)
        return minimize(function, start, **options)

    calls = []
    monkeypatch.setattr(gp, "minimize", checked)
    gp.fit(inputs(10), np.random.default_rng(2).normal(size=30), np.ones(2), np.arange(2))
    assert calls


def test_the_fit_finds_which_parameter_matters_and_how_noisy_values_are():
    rows = inputs(50)
    signal = np.sin(6 * rows.features[:, 0]) + gp.TREND_MEAN * rows.trend
    noise = np.random.default_rng(3).normal(size=len(signal))
    quiet, noisy = (
        gp.fit(rows, signal + sd * noise, np.ones(2), np.arange(2)) for sd in (0.02, 0.4)
    )
    assert quiet.lengths[1] > 4 * quiet.lengths[0]
    assert (quiet.noise + quiet.own) ** 0.5 < 0.05 and 0.3 < (noisy.noise + noisy.own) ** 0.5 < 0.5


@pytest.mark.parametrize(
    "losses",
    [
        [0.95] * 50 + [0.3, 0.2],
        [1, 2, 3, 1.7e308],
        [-1.7e308, 1, 2, 3],
        [1, np.inf, np.inf],
        [5, 5],
    ],
    ids=["ties", "a penalty", "a record", "failures", "all equal"],
)
def test_targets_stay_moderate_and_in_order(losses):
    found = targets(np.array(losses, float))
    assert np.abs(found).max() < 8
    assert (np.sign(found[:, None] - found) == _order(losses)).all()


def _order(losses):
    return np.array([[int(a > b) - int(a < b) for b in losses] for a in losses])


def test_the_expected_improvement_is_the_integrals_and_never_rounds_to_nothing():
    draws = np.random.default_rng(0).normal(size=400_000)
    for gap in (-1.0, 0.0, 2.0):
        expected = (-gap - 2 * draws).clip(0).mean()
        assert np.exp(log_improvement(np.array(gap), np.array(2.0))) == pytest.approx(
            expected, 0.02
        )
    assert (np.diff(log_improvement(np.arange(10.0, 500), np.ones(490))) < 0).all()
