"""The paper's coupling for labels, counts and successes: its bound, its samplers and its audit."""

import numpy as np
import pytest

from pystan_mix import NetworkClassifier, NetworkRegressor, load
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.model import Model
from pystan_mix.core.rows import Rows
from pystan_mix.network.ball import draw_uniform
from pystan_mix.network.coupling.spectrum import largest_curvature
from pystan_mix.network.model import Network
from pystan_mix.tables.target_scale import TargetScale
from tests.families import cases
from tests.network.exact import diamond_grid, network_values
from tests.support import LIMIT, standard_errors, z_scores

pytestmark = pytest.mark.filterwarnings("ignore")
X = np.array([[0.5], [-1], [0.25], [0.9], [-0.4]])
DESIGN = np.c_[np.ones(5), X]
WEIGHTS = np.array([1, 2, 1, 0.5, 1])
TARGETS = {"bernoulli": np.array([1.0, 0, 1, 1, 0]), "poisson": np.array([2.0, 0, 1, 3, 1])}
TARGETS["binomial"] = np.array([2.0, 0, 1, 3, 1])
TRIALS = {"binomial": np.array([3.0, 2, 1, 3, 4])}
each_family = pytest.mark.parametrize("name", TARGETS)


@each_family
@pytest.mark.parametrize("activation", ["tanh", "squared_relu"])
def test_the_certified_rho_bounds_a_numerical_hessian(name, activation):
    rng, family, largest = np.random.default_rng(0), cases.CASES[name], 0
    shift = rng.normal(0, 0.5, (1, 5))
    rows = Likelihood(family, TARGETS[name], WEIGHTS, np.zeros(5, int), shift, TRIALS.get(name))
    design = Model.of(family, TargetScale("y")).design(Rows(X, rows.y, WEIGHTS, trials=rows.trials))
    network = Network(DESIGN, rows, design, 2, activation, trend=True)
    whiten, steps = np.kron(np.eye(2), np.linalg.pinv(network.root)), 1e-4 * np.eye(4)
    for weights in draw_uniform(rng, (150, 2, 2)):
        scalars = np.r_[rng.uniform(0.3, 2, 2), rng.normal(0, 2, 2)]

        def height(step, weights=weights, scalars=scalars):
            g = network_values(DESIGN, weights[None] + step.reshape(2, 2), activation, *scalars[:2])
            return WEIGHTS @ cases.log_likelihood(
                family, rows.y, g + DESIGN @ scalars[2:] + rows.shift, rows.with_trials({})
            )

        if np.abs(DESIGN @ weights.T).min() < 1e-3:  # a difference across the ReLU's kink
            continue
        hessian = (
            np.array(
                [
                    [height(a + b) - height(a - b) - height(b - a) + height(-a - b) for a in steps]
                    for b in steps
                ]
            )
            / 4e-8
        )
        top, rho = (
            np.linalg.eigvalsh(whiten.T @ hessian @ whiten)[-1],
            network.certified_rho(scalars),
        )
        assert largest_curvature(network, weights, scalars) == pytest.approx(
            top, abs=1e-4 * rho + 1e-5
        )
        largest = max(largest, top / rho)
    assert 0.1 < largest <= 1


def fit(name, n_neurons, sampler, draws, **settings):
    kind = NetworkClassifier if name == "bernoulli" else NetworkRegressor
    settings = {
        "variation": 1.0,
        "gain": 1.2,
        "trend": False,
        "scale": False,
        "inner_draws": 16,
    } | settings
    model = kind(
        n_neurons, family=name, sampler=sampler, chains=2, warmup=60, draws=draws, **settings
    )
    trials = {"trials": TRIALS[name]} if name in TRIALS else {}
    return model.set_params(random_state=0, progress=False).fit(
        X, TARGETS[name], sample_weight=WEIGHTS, **trials
    )


@each_family
@pytest.mark.parametrize(
    "sampler", ["direct", "gibbs", pytest.param("mala", marks=pytest.mark.slow)]
)
def test_one_neuron_has_the_mean_that_quadrature_gives(name, sampler):
    nodes, shares = diamond_grid()
    f = network_values(DESIGN, nodes[:, None], "tanh", 1.0, 1.2)
    given = {"trials": np.tile(TRIALS.get(name, 1), len(f))}
    each = cases.log_likelihood(
        cases.CASES[name], np.tile(TARGETS[name], len(f)), f.reshape(1, -1), given
    )
    shares = shares * np.exp(each.reshape(f.shape) @ WEIGHTS)
    draws = 750 if sampler == "mala" else 250  # it rejects about half of its moves
    drawn = fit(name, 1, sampler, draws).datatree_["posterior"]["weights"].to_numpy()[:, :, 0]
    assert np.abs(z_scores(drawn, shares @ nodes / shares.sum())).max() < LIMIT
    assert np.abs(z_scores(drawn, 0)).max() > LIMIT, "the prior's mean must be told apart"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sampler", "scalar"),
    [
        ("bernoulli", "gibbs", "learn"),
        ("poisson", "gibbs", 1.0),
        ("bernoulli", "mala", 1.0),
        ("binomial", "gibbs", "learn"),
    ],
)
def test_with_a_trend_the_coupled_samplers_agree_with_direct(name, sampler, scalar):
    settings = {"trend": True, "variation": scalar, "prior_log_sd": 0.5}
    coupled = fit(name, 2, sampler, 200, **settings).posterior_.latent(Rows.of(X))[0]
    direct = fit(name, 2, "direct", 2000, **settings).posterior_.latent(Rows.of(X))[0]
    for power in (1, 2):
        truth = direct**power
        assert (
            np.abs(z_scores(coupled**power, truth.mean(axis=(0, 1)), standard_errors(truth))).max()
            < LIMIT
        )


@each_family
def test_the_audit_proves_the_conditional_and_claims_no_more(name, tmp_path):
    model = fit(name, 2, "direct", 50, trend=True)
    audit = model.audit(points=1, draws=100)
    assert audit.verdict == "no violation found"
    assert (
        audit.certificates.conditional_log_concave,
        audit.certificates.marginal_log_concave,
    ) == (True, False)
    assert audit.inner[0].conditional_hessian < 0
    assert "Theorem 7" in " ".join(audit.unknown)
    assert audit.certificates.rho == model.rho_
    model.save(tmp_path / "model.nc")
    assert load(tmp_path / "model.nc").audit_ == audit


def test_the_audit_says_where_it_does_not_apply(tmp_path):
    model = NetworkRegressor(2, family="student_t", warmup=20, draws=10, progress=False).fit(
        X, TARGETS["poisson"]
    )
    assert (model.sampler_, model.rho_, model.audit().verdict) == ("direct", None, "does not apply")
    model.save(tmp_path / "model.nc")
    assert load(tmp_path / "model.nc").audit_ == model.audit_
