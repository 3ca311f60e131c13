"""The bridge from the ball to the lattice, against a list of all the lattice's networks."""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from pystan_mix import NetworkRegressor, bridge_to_lattice
from tests.network.exact import TOY, TOY_X, TOY_Y, network_values
from tests.support import LIMIT, z_scores

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RUN = {"scale": False, "warmup": 100, "random_state": 0, "progress": False}


def summaries(weights):
    """For each input, the neurons' mean weight and mean square, and their share of zeros."""
    return np.concatenate([weights, weights**2, weights == 0], axis=-1).mean(axis=-2)


@pytest.mark.parametrize(("K", "M"), [(1, 2), (2, 5)])
def test_the_weighted_draws_are_the_lattices_posterior(K, M):
    points = [p for p in product(range(-M, M + 1), repeat=2) if np.abs(p).sum() <= M]
    listed = np.array(list(product(points, repeat=K))) / M
    f = network_values(TOY_X, listed, "tanh", TOY["variation"], TOY["gain"])
    truth = softmax(stats.norm.logpdf(TOY_Y, f, TOY["noise"]).sum(axis=1)) @ summaries(listed)
    model = NetworkRegressor(K, **TOY, **RUN, draws=3000).fit(TOY_X[:, 1:], TOY_Y)
    found = bridge_to_lattice(model, M)
    assert np.abs(found.weights).sum(axis=-1).max() <= 1 + 1e-12
    assert 1000 < found.effective_draws < 12_000
    errors = summaries(found.weights) - truth
    assert np.abs(z_scores(found.shares[..., None] * errors, 0)).max() < LIMIT
    assert np.abs(z_scores(errors, 0)).max() > LIMIT, "without their shares they must be wrong"


def test_it_needs_draws_on_the_ball():
    model = NetworkRegressor(1, **TOY, **RUN, draws=10, prior="laplace")
    for _ in ("unfitted", "fitted"):
        with pytest.raises(ValueError, match="prior='uniform'"):
            bridge_to_lattice(model, 4)
        model.fit(TOY_X[:, 1:], TOY_Y)
