"""The network beside a formula's terms: its Stan program, its samplers, its audit and its file."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

from pystan_mix import NetworkClassifier, NetworkRegressor, load
from pystan_mix.engine import stan
from pystan_mix.engine.runner import Runner
from pystan_mix.network.coupling.spectrum import largest_curvature
from pystan_mix.network.programs import program_of
from pystan_mix.network.samplers.coefficients import update_coefficients
from pystan_mix.network.split import Split
from pystan_mix.network.squeeze import squeeze_matrix, squeezed
from tests.network.exact import network_values, weighted_means
from tests.support import LIMIT, standard_errors, z_scores

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

INTERCEPTS = "f(x, arm) + (1 | group)"
EVERYTHING = "increasing(dose) + f(x, arm) + (1 + dose | group)"
FEW_DRAWS = {"chains": 1, "warmup": 10, "draws": 10}
WEAK = {"variation": 0.5, "gain": 1.0}  # so that the coupled chains move quickly


def clusters(n_groups=6, size=6):
    """Return a table in which `arm` is the same throughout a group."""
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(n_groups), size)
    table = pd.DataFrame({"x": rng.uniform(-1, 1, len(group)), "arm": group % 2 * 1.0})
    table["dose"] = rng.uniform(0, 1, len(group))
    table["group"] = [f"group {number}" for number in group]
    f = np.sin(2 * table["x"]) + table["dose"] ** 2 + rng.normal(0, 0.8, n_groups)[group]
    table["normal"] = rng.normal(f, 0.6)
    table["poisson"] = rng.poisson(np.exp(f / 2))
    table["bernoulli"] = rng.logistic(f) > 0
    table["categorical"] = np.digitize(rng.logistic(f), [-0.5, 1])
    return table


TABLE = clusters()


def estimator(family, terms, **settings):
    kind = NetworkClassifier if family in ("bernoulli", "categorical") else NetworkRegressor
    settings = {"chains": 2, "warmup": 100, "draws": 100} | settings
    formula = f"{family} ~ {terms}"
    return kind(
        2, family=family, formula=formula, n_jobs=1, random_state=0, progress=False, **settings
    )


def fit(family, terms, table=TABLE, **settings):
    return estimator(family, terms, **settings).fit(table, None)


def network_of(family, terms, table=TABLE, **settings):
    return fit(family, terms, table, **FEW_DRAWS, **settings).posterior_.network


def linear_map(network, positive):
    """Return the matrix that takes Stan's free_line and z to the lines and the coefficients."""
    program = program_of(network)
    count = network.n_coefficients
    logs = np.log(positive[network.priors.learned])
    free = np.hstack([np.tile(logs, (count + 1, 1)), np.eye(count + 1, count)])
    images = program.from_free(free)[:, len(positive) :]
    return (images[:-1] - images[-1]).T


@pytest.mark.parametrize(
    ("family", "terms", "settings", "has_lone_axes"),
    [
        ("normal", EVERYTHING, {}, False),
        ("normal", INTERCEPTS, {"prior": "relevance"}, False),
        ("poisson", EVERYTHING, {}, True),
        ("categorical", INTERCEPTS, {}, False),
    ],
)
def test_stan_has_the_density_of_the_model(family, terms, settings, has_lone_axes, monkeypatch):
    if has_lone_axes:
        monkeypatch.setattr("pystan_mix.solvers.frames._MOST_JOINT", 0)
    network = network_of(family, terms, kernel="double", **settings)
    program = program_of(network)
    guide = network.guide
    assert np.abs(guide.padded_follows()).max() > 0.1
    assert bool(len(guide.terms.frames[0].lengths)) == has_lone_axes
    squeeze = squeeze_matrix(network, 3.0)
    u_shape = network.shape[0], network.prior.width
    n_weights = np.prod(u_shape)

    def expected(point):
        z = squeezed(point[:n_weights].reshape(u_shape, order="F"), squeeze, network.bent)
        weights = network.prior.to_weights(z)
        scalars = program.from_free(point[None, n_weights:])[0]
        positive, line, _ = network.split(scalars)
        g = network.values(network.X, weights, network.with_line(scalars, 0 * line))
        pulls = guide.information.T * g @ network.X[:, : guide.q]
        line[:, : guide.q] -= np.einsum("jab,jb->ja", guide.projections, pulls)
        log_jacobian = np.linalg.slogdet(linear_map(network, positive))[1]
        return network.log_posterior(weights, scalars) + network.prior.log_spare(z) + log_jacobian

    rng = np.random.default_rng(0)
    scalars = program.draw_scalars(rng, 4)
    free = program.to_free(scalars)[:, network.learned]
    assert program.from_free(free) == pytest.approx(scalars)
    points = np.hstack([rng.normal(size=(4, n_weights)), rng.normal(free, 0.3)])
    data = program.direct_data() | stan.Data.of(directions=len(squeeze), squeeze=squeeze)
    with Runner(1) as runner:
        values, _ = stan.log_density(runner, program.direct.executable(), data, points)
    wanted = np.array([expected(point) for point in points])
    assert values - values[0] == pytest.approx(wanted - wanted[0], rel=1e-9, abs=1e-7)


def test_the_linear_model_is_standard_normal_in_stans_coordinates():
    """So no ridge is left between the groups and the intercept, or an input that they share."""
    network = network_of("normal", INTERCEPTS)
    guide = network.guide
    (group_sd,) = guide.terms.scale_guess
    positive = np.array([1, 1, group_sd, guide.noise])
    columns = np.hstack([network.X, network.design.sparse.toarray()])
    prior_sds = np.r_[network.line_sds[:, 0], np.full(6, group_sd)]
    precision = columns.T @ columns / guide.noise**2 + np.diag(prior_sds**-2)
    axes = linear_map(network, positive)
    assert axes.T @ precision @ axes == pytest.approx(np.eye(9), abs=1e-6)
    mode = linalg.solve(precision, columns.T @ network.y / guide.noise**2)
    z = network.split(program_of(network).to_free(np.r_[positive, mode])).coefficients
    assert z == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("family", [pytest.param("normal", marks=pytest.mark.slow), "bernoulli"])
def test_the_block_update_has_the_law_that_importance_sampling_gives(family):
    table = clusters(3, 4).assign(dose=np.arange(12) % 3)
    network = network_of(family, "increasing(dose) + f(x) + (1 | group)", table)
    rng = np.random.default_rng(0)
    named = dict.fromkeys(network.priors.names, 0.4) | {"noise": 1.5}
    positive = np.array([named[name] for name in network.priors.names])
    g = np.linspace(-0.5, 0.5, len(network.y))
    count = network.model.n_coefficients

    lines = rng.normal(0, network.line_sds[:, 0], (200_000, 2))
    coefficients = network.model.folded(rng.normal(0, 0.4, (200_000, count)))
    columns = np.hstack([network.design.columns[0], network.design.sparse.toarray()])
    f = network.likelihood.shift[0] + g + lines @ network.X.T + coefficients @ columns.T
    if family == "normal":
        logs = -np.square((network.y - f) / 1.5) / 2
    else:
        logs = network.y * f - np.logaddexp(0, f)
    from_prior = np.hstack([lines, coefficients])

    scalars = network.joined(Split(positive, np.zeros((1, 2)), np.full(count, 0.1)))
    draws = []
    for _ in range(320):
        scalars = update_coefficients(rng, network, g, scalars)
        draws.append(scalars[len(positive) :])
    draws = np.reshape(draws[20:], (2, 150, -1))
    for power in (1, 2):
        truth, error = weighted_means(from_prior**power, logs.sum(axis=1))
        assert np.abs(z_scores(draws**power, truth, error)).max() < LIMIT
    prior_squares = np.square(from_prior).mean(axis=0)
    assert np.abs(z_scores(draws**2, prior_squares)).max() > LIMIT, "the prior must be told apart"


def watched(model):
    """Return draws of f at some rows, of the log scalars and of the weights."""
    posterior = model.posterior_
    f = posterior.latent(posterior.observations.take(slice(0, None, 5)))[0]
    logs = np.log(posterior.parameters.stacked(posterior.model.priors.learned_names))
    return np.dstack([f, logs, posterior.parameters["weights"].mean(axis=2)])


@pytest.mark.parametrize(
    ("family", "terms", "sampler", "settings"),
    [
        ("normal", INTERCEPTS, "gibbs", {}),
        ("poisson", INTERCEPTS, "gibbs", {}),
        pytest.param("bernoulli", EVERYTHING, "gibbs", {}, marks=pytest.mark.slow),
        pytest.param("normal", "f(x)", "gibbs", {"trend": True}, marks=pytest.mark.slow),
        pytest.param(
            "normal", INTERCEPTS, "mala", {"noise": 0.7, "inner_draws": 16}, marks=pytest.mark.slow
        ),
    ],
)
def test_a_coupled_sampler_agrees_with_the_direct_one(family, terms, sampler, settings):
    settings = WEAK | settings
    coupled = watched(fit(family, terms, sampler=sampler, warmup=40, draws=200, **settings))
    direct = watched(fit(family, terms, warmup=200, draws=600, **settings))
    centre = direct.mean(axis=(0, 1))
    for power in (1, 2):
        truth = (direct - centre) ** power
        z = z_scores((coupled - centre) ** power, truth.mean(axis=(0, 1)), standard_errors(truth))
        assert np.abs(z).max() < LIMIT


@pytest.fixture(scope="module")
def model():
    return fit("normal", EVERYTHING)


def test_under_normal_noise_rho_bounds_the_curvature_beside_terms(model):
    network = model.posterior_.network
    rng = np.random.default_rng(0)
    uneven = rng.uniform(0.5, 2, len(network.y))
    network = replace(network, likelihood=replace(network.likelihood, weights=uneven))
    for scalars in model.posterior_.stored_draws()["scalars"][0, ::10]:
        variation, gain = scalars[:2]
        left = network.y - network.beside(scalars)[0]
        reach = variation * np.tanh(gain)
        slope = np.max(uneven * (np.abs(left) + reach)) / network.given(scalars)["noise"] ** 2
        t = min(np.tanh(gain), 3**-0.5)
        rho = network.certified_rho(scalars)
        assert rho == pytest.approx(slope * variation / 2 * gain**2 * 2 * t * (1 - t**2))
        assert largest_curvature(network, network.prior.draw(rng, 2), scalars) <= rho


def test_the_network_alone_keeps_what_was_beside_it():
    network = network_of("normal", INTERCEPTS)
    rng = np.random.default_rng(0)
    (scalars,) = program_of(network).draw_scalars(rng, 1)
    alone = network.fixed_at(scalars)
    weights = network.prior.draw(rng, 1, 2)
    g = network_values(network.X, weights, "tanh", *scalars[:2])[0]
    assert alone.log_fit(g, alone.centre) == pytest.approx(network.log_fit(g, scalars))


def test_the_audit_proves_the_conditional_and_claims_no_more(model):
    audit = model.audit(points=1, draws=60)
    assert audit.verdict == "no violation found"
    assert audit.certificates.conditional_log_concave
    assert not audit.certificates.marginal_log_concave
    assert audit.inner[0].conditional_hessian < 0
    assert audit.inner[0].noise in model.datatree_["posterior"]["noise"].values
    assert audit.posterior_mixing is not None
    assert "none covers the whole fit" in " ".join(audit.unknown)


def test_a_fit_that_was_saved_without_xi_can_be_audited(model):
    tree = model.posterior_.tree.copy()
    tree["sample_stats"] = tree["sample_stats"].to_dataset().drop_vars("xi_leading")
    draws = replace(model.posterior_, tree=tree).for_audit().draws
    assert draws["xi_leading"].shape == draws["weights"].shape[:-1]


def test_the_coupling_is_refused_for_censored_rows():
    censored = np.arange(len(TABLE)) % 5 == 0
    with pytest.raises(ValueError, match="needs the coupling"):
        estimator("normal", INTERCEPTS, sampler="gibbs").fit(TABLE, None, censored=censored)


def test_a_monotone_curve_is_monotone_in_every_draw(model):
    new = pd.DataFrame({"x": 0.0, "arm": 1.0, "dose": np.linspace(0.1, 0.9, 30)})
    falling = fit("normal", "decreasing(dose) + f(x, arm)", draws=50)
    assert np.diff(falling.predict_draws(new)).max() <= 1e-12  # though y rises with the dose
    stored = model.datatree_["posterior"]["coefficients"].to_numpy()
    assert stored[..., model.posterior_.model.positive_places].min() >= 0


def test_it_is_saved_and_goes_on(model, tmp_path):
    model.save(tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    new = TABLE.iloc[:2].assign(group=["group 0", "a new group"])
    assert np.array_equal(loaded.predict(new), model.predict(new))
    pd.testing.assert_frame_equal(loaded.coefficients(), model.coefficients())
    pd.testing.assert_frame_equal(loaded.group_effects(), model.group_effects())
    longer = loaded.set_params(draws=120).extend().datatree_["posterior"]["coefficients"]
    assert longer.sizes["draw"] == 120
    assert np.array_equal(longer[:, :100], model.datatree_["posterior"]["coefficients"])


def test_a_coupled_fit_is_checked_on_new_groups_without_refits(monkeypatch):
    settings = FEW_DRAWS | WEAK | {"n_jobs": 1, "random_state": 0, "progress": False}
    model = NetworkRegressor(2, family="normal", sampler="gibbs", **settings)
    monkeypatch.setattr("pystan_mix.stack.validation._by_refits", None)
    model.fit(TABLE[["x", "group"]], TABLE["normal"], groups="group")
    assert "seen none of its group" in model.posterior_.checked.how
