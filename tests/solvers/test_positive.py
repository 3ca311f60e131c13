"""A normal law that is cut to positive coefficients, against rejection sampling."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp, ndtri_exp

from pystan_mix.solvers.positive import Constraint, imposed_together
from tests.solvers.dense import columns_of, prior_covariance
from tests.support import LIMIT
from tests.terms.models import stated

TABLE = pd.DataFrame({"dose": np.arange(40) % 4, "group": np.arange(40) // 14})
COUNT = 1500


class Law:
    """The posterior of the coefficients at fixed scalars, when y has some slope in the dose."""

    def __init__(self, slope):
        found = stated("increasing(dose) + (1 | group)", TABLE)
        y = np.random.default_rng(0).normal(slope * TABLE["dose"], 0.5)
        values = np.full(3, 0.5)
        fit = found.laplace(y, values)
        (columns,) = columns_of(found.model, found.rows)
        prior_precision = np.linalg.inv(prior_covariance(found.model, values))
        self.precision = prior_precision + columns.T @ columns / 0.5**2
        self.mean = np.linalg.solve(self.precision, columns.T @ y / 0.5**2)
        self.places = found.model.positive_places
        self.constraint = Constraint(self.mean, fit.factor)

    def uncut(self, rng, count):
        return rng.multivariate_normal(self.mean, np.linalg.inv(self.precision), count)

    def worst_z(self, draws):
        """Compare the first two moments of all the coefficients with those of rejection."""
        tried = self.uncut(np.random.default_rng(1), 200_000)
        kept = tried[(tried[:, self.places] > 0).all(axis=1)]
        ours = np.c_[draws, draws**2]
        theirs = np.c_[kept, kept**2]
        errors = np.sqrt(ours.var(axis=0) / len(ours) + theirs.var(axis=0) / len(theirs))
        return np.abs((ours.mean(axis=0) - theirs.mean(axis=0)) / errors).max()


@pytest.mark.parametrize("slope", [0.5, 0.1])
def test_its_draws_are_those_of_rejection_and_absolute_values_are_not(slope):
    law = Law(slope)
    rng = np.random.default_rng(2)
    draws = law.uncut(rng, COUNT)
    assert law.worst_z(law.constraint.imposed(rng, draws)) < LIMIT
    draws[:, law.places] = np.abs(draws[:, law.places])
    assert law.worst_z(draws) > LIMIT


def test_laws_that_are_cut_together_each_keep_their_own():
    laws = [Law(0.5), Law(0.1)]
    rng = np.random.default_rng(3)
    uncut = [laws[0].uncut(rng, COUNT), laws[1].uncut(rng, COUNT // 2)]
    first, second = imposed_together(rng, [law.constraint.cut for law in laws], uncut)
    assert laws[0].worst_z(first) < LIMIT
    assert laws[1].worst_z(second) < LIMIT


def test_the_mode_is_that_of_bounded_least_squares():
    law = Law(-1.0)
    root = np.linalg.cholesky(law.precision).T
    lowest = np.full(len(root), -np.inf)
    lowest[law.places] = 0
    best = optimize.lsq_linear(root, root @ law.mean, (lowest, np.inf), method="bvls")
    assert law.constraint.mode == pytest.approx(best.x, abs=1e-8)


def log_allowed(law, rng, count=20_000):
    """Draw each bounded coefficient given those before it, and weigh by the chance of its bound."""
    mean = law.mean[law.places]
    root = np.linalg.cholesky(np.linalg.inv(law.precision)[np.ix_(law.places, law.places)])
    z = np.zeros((count, len(mean)))
    log_weights = np.zeros(count)
    for place, loadings in enumerate(root):
        lowest = -(mean[place] + z @ loadings) / loadings[place]
        log_chance = stats.norm.logsf(lowest)
        z[:, place] = -ndtri_exp(log_chance + np.log(rng.random(count)))
        log_weights += log_chance
    return logsumexp(log_weights) - np.log(count)


@pytest.mark.parametrize("slope", [2.0, 0.5, 0.0, -0.3])
def test_the_cost_is_within_a_fifth_of_a_nat_of_the_chance_of_the_bounds(slope):
    law = Law(slope)
    assert law.constraint.cost == pytest.approx(
        -log_allowed(law, np.random.default_rng(4)), abs=0.2
    )
