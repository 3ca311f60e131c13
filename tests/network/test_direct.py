"""The direct sampler's metric, its change of trajectory and its budget."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from pystan_mix import NetworkClassifier, NetworkRegressor
from pystan_mix.network.model import paper_network
from pystan_mix.network.squeeze import squeeze_matrix, squeezed, unsqueezed
from tests.support import LIMIT, standard_errors, z_scores

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (60, 2))
Y = np.sin(3 * X[:, 0]) * X[:, 1] + 0.05 * RNG.normal(size=60)


def fit(*arguments, **settings):
    quiet = {"sampler": "direct", "random_state": 0, "progress": False}
    return NetworkRegressor(*arguments, **quiet | settings).fit(X, Y)


def is_fixed(model):
    return list(model.datatree_["sampler_state"]["leapfrogs"].values > 0)


@pytest.mark.parametrize("d", [4, 30])
def test_the_squeeze_levels_the_leading_directions_of_the_inputs(d):
    rng = np.random.default_rng(d)
    inputs = rng.uniform(0, 1, (200, d)) * np.geomspace(1, 0.1, d)
    squeeze = squeeze_matrix(paper_network(inputs, np.zeros(200), 1), 20.0)
    to_z = squeezed(np.eye(d + 1), squeeze, bend=False)
    assert unsqueezed(to_z, squeeze, bend=False) == pytest.approx(np.eye(d + 1))
    precision = np.eye(d) + 20 * inputs.T @ inputs / 200
    left = np.linalg.eigvalsh(to_z[:d, :d] @ precision @ to_z[:d, :d])
    assert left.max() == pytest.approx(1 if d <= 12 else np.linalg.eigvalsh(precision)[-13])


def test_a_sharp_fit_changes_to_fixed_trajectories_with_the_posterior_of_nuts():
    sharp = {"variation": 6, "gain": 6, "noise": 0.25, "warmup": 200, "draws": 500}
    fixed, nuts = fit(32, **sharp), fit(32, **sharp, trajectory="nuts", max_depth=8)
    assert is_fixed(fixed) == [True] * 4
    assert is_fixed(nuts) == [False] * 4
    ours, theirs = fixed.predict_draws(X[:10]), nuts.predict_draws(X[:10])
    centre = theirs.mean(axis=(0, 1))
    for one, other in ((ours, theirs), ((ours - centre) ** 2, (theirs - centre) ** 2)):
        assert (standard_errors(one) < 0.1 * one.std(axis=(0, 1))).all()
        assert np.abs(z_scores(one, other.mean(axis=(0, 1)), standard_errors(other))).max() < LIMIT


def test_a_fit_stays_with_nuts_only_if_that_turns_back_sooner():
    assert is_fixed(fit(1, "tanh", 2, 1, 0.01, warmup=200, draws=10)) == [False] * 4
    assert is_fixed(fit(2, "tanh", 1, 1, 1, warmup=200, draws=10)) == [True] * 4


def test_the_stored_log_density_is_that_of_the_stored_draws():
    model = fit(8, warmup=120, draws=10, kernel="double")
    draws = model.posterior_.stored_draws()
    expected = model.posterior_.network.log_posterior(draws["weights"], draws["scalars"])
    assert model.datatree_["sample_stats"]["lp"].values == pytest.approx(expected, abs=1e-3)


def test_a_number_of_warm_up_steps_is_exact_and_an_automatic_one_keeps_to_its_budget():
    assert fit(8, warmup=137, draws=1).posterior_.record.warmup == 137
    record = fit(8, effort=0.02, draws=1).posterior_.record
    assert 10 < record.warmup < 1000
    assert record.work == pytest.approx(0.35 * 0.02 * 110, rel=0.3)


def test_a_run_that_is_plainly_stuck_stops_early_and_can_still_be_extended():
    with pytest.warns(ConvergenceWarning, match="NOT converged"):
        model = fit(3, "tanh", 6, 30, 0.02, warmup=100, max_depth=6, max_time=3600)
    diagnosis = model.diagnose()
    assert diagnosis.max_rhat > 1.2
    assert "stopped early" in diagnosis.notes[0]
    assert model.datatree_["posterior"].sizes["draw"] == 500
    assert model.extend().datatree_["posterior"].sizes["draw"] == 1000


@pytest.mark.filterwarnings("ignore:Some predictions go beyond")
def test_a_high_start_finds_the_mode_that_chains_from_the_prior_would_miss():
    # Two ridges among thirty inputs. No line explains them, so a small network gains nothing.
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2400, 30))
    ridges = (np.abs(X[:, 0] + X[:, 1]) < 0.55) | (np.abs(X[:, 2] - X[:, 3]) < 0.25)
    model = NetworkClassifier(16, warmup=600, draws=60, random_state=0, progress=False)
    with pytest.warns(ConvergenceWarning):
        model.fit(X[:400], ridges[:400])
    chances = model.predict_draws(X)[..., 1].mean(axis=1)
    is_right = (chances > 0.5) == ridges
    *from_prior, from_high = is_right[:, :400].mean(axis=1)
    assert from_high > 0.9
    assert min(from_prior) < 0.75

    # Only new rows tell a chain that has found the ridges from one that has memorised the labels.
    *from_prior, from_high = is_right[:, 400:].mean(axis=1)
    beats_guessing = ridges.mean() + LIMIT * 0.5 / np.sqrt(2000)
    assert from_high > beats_guessing
    assert min(from_prior) < beats_guessing
    assert not model.diagnose().converged
