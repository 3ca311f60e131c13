import numpy as np
import pytest
from scipy import stats

from pystan_mix import load
from pystan_mix.engine import stan
from pystan_mix.engine.runner import Runner
from pystan_mix.gp.hermite_nuts import PROGRAM
from tests.gp.examples import gp, wavy
from tests.support import LIMIT, standard_errors, z_scores

pytestmark = pytest.mark.filterwarnings("ignore:Some predictions go beyond")
short_chains = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
NEW = np.array([[-1.0], [0.4], [2.5], [60.0]])


def dense_log_posterior(model, X, y, lengths, amplitude, noise):
    """The slow, obvious density of the logarithms of the scales. The priors are left out."""
    G = model.posterior_.solver.basis.eigenfunctions(X, np.asarray(lengths)).T
    covariance = amplitude**2 * G @ G.T + noise**2 * np.eye(len(y))
    return stats.multivariate_normal(cov=covariance).logpdf(y)


@short_chains
@pytest.mark.parametrize("n", [10, 40])
@pytest.mark.parametrize(
    "fixed", [{}, {"amplitude": 1.4}, {"noise": 0.4}, {"length_scale": "sample"}]
)
def test_the_density_and_its_gradient_match_numpy(n, fixed):
    X, y = wavy(n, 2)
    model = gp(n_terms=20, scale=False, method="stan", chains=1, warmup=0, draws=1, **fixed)
    model.fit(X, y)
    size, sampled = np.sqrt(np.mean(y**2)), "length_scale" in fixed
    medians = {"amplitude": size, "noise": 0.3 * size}
    learned = [name for name in medians if name not in fixed]
    centre = np.log([medians[name] for name in learned] + [np.sqrt(2)] * 2 * sampled)

    def expected(point):
        scalars = fixed | dict(zip(learned, np.exp(point), strict=False))
        lengths = np.exp(point[-2:]) if sampled else model.length_scale_
        fit = dense_log_posterior(model, X, y, lengths, scalars["amplitude"], scalars["noise"])
        return fit + stats.norm.logpdf(point, centre, 1.5).sum()

    points = np.random.default_rng(0).normal(centre, 0.7, (4, len(centre)))
    with Runner() as runner:
        data = model.posterior_.sampler().data(drawing=False)
        values, gradients = stan.log_density(runner, PROGRAM.executable(), data, points)
    assert np.ptp(values - [expected(point) for point in points]) < 1e-8
    steps = 1e-5 * np.eye(len(centre))
    numeric = [[(expected(p + h) - expected(p - h)) / 2e-5 for h in steps] for p in points]
    np.testing.assert_allclose(gradients, numeric, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("n", [12, 300])
def test_nuts_on_the_coefficients_matches_the_closed_form(n):
    X, y = wavy(n, 1)
    settings = {"n_terms": 20, "length_scale": 0.6, "amplitude": 1.2, "noise": 0.3}
    exact, sampled = gp(**settings).fit(X, y), gp(**settings, method="stan").fit(X, y)
    assert sampled.diagnose().converged
    assert sampled.log_evidence_ == exact.log_evidence_
    assert (sampled.predict_interval(NEW) == exact.predict_interval(NEW)).all()

    def z_of_moments(oracle):
        lower, upper = oracle.predict_interval(NEW, stats.norm.cdf(1) * 2 - 1, of="mean").T
        z = (sampled.predict_draws(NEW) - oracle.predict(NEW)) / ((upper - lower) / 2)
        assert standard_errors(z**2).max() < 0.05
        return np.abs([z_scores(z, 0), z_scores(z**2, 1)]).max()

    assert z_of_moments(exact) < LIMIT
    assert z_of_moments(gp(**settings | {"noise": 0.4}).fit(X, y)) > LIMIT


def on_a_grid(model, X, y, lengths, amplitudes, noises, log_prior):
    """Return posterior means of the log scales, and of f and f² at NEW, by quadrature."""
    log_weights, values = [], []
    for length in lengths:
        G, new = (
            model.posterior_.solver.basis.eigenfunctions(x, np.array([length])).T for x in (X, NEW)
        )
        eigenvalues, U = np.linalg.eigh(G @ G.T)
        cross = new @ G.T @ U
        for amplitude in amplitudes:
            for noise in noises:
                variances = amplitude**2 * eigenvalues + noise**2
                mean = amplitude**2 * cross @ (U.T @ y / variances)
                variance = amplitude**2 - amplitude**4 * cross**2 @ (1 / variances)
                logs = np.log([length, amplitude, noise])
                fit = -(np.log(variances) + (U.T @ y) ** 2 / variances).sum() / 2
                log_weights.append(fit + log_prior(logs))
                values.append([*logs, *mean, *(mean**2 + variance)])
    weights = np.exp(np.array(log_weights) - max(log_weights))
    return np.split(np.average(values, axis=0, weights=weights), [3, 3 + len(NEW)])


@pytest.mark.parametrize("length_scale", [0.7, "sample"])
def test_learned_scales_match_quadrature(length_scale):
    X, y = wavy(20, 1)
    model = gp(n_terms=16, length_scale=length_scale, scale=False, method="stan").fit(X, y)
    assert model.diagnose().converged
    medians = np.log(np.array([1, 1, 0.3]) * [1, *[np.sqrt(np.mean(y**2))] * 2])
    logs, f, squares = on_a_grid(
        model,
        X,
        y,
        np.geomspace(0.05, 20, 40) if length_scale == "sample" else [0.7],
        np.geomspace(0.1, 100, 30),
        np.geomspace(0.05, 1.5, 30),
        lambda logs: -np.square((logs - medians) / 1.5).sum() / 2,
    )
    posterior, draws = model.datatree_["posterior"], model.predict_draws(NEW)
    for name, truth in zip(("length_scale", "amplitude", "noise"), logs, strict=True):
        if name != "length_scale" or length_scale == "sample":
            assert np.abs(z_scores(np.log(posterior[name].to_numpy()), truth)) < LIMIT
    assert np.abs(z_scores(draws, f)).max() < LIMIT
    assert np.abs(z_scores(draws**2, squares)).max() < LIMIT
    assert (np.abs(model.predict(NEW) - f) < LIMIT * standard_errors(draws)).all()
    alone = model.predict_draws(NEW[[2]])[..., 0]
    np.testing.assert_allclose(alone, draws[..., 2], rtol=0, atol=1e-9)


@short_chains
@pytest.mark.parametrize("length_scale", ["learn", "sample"])
def test_a_saved_run_extends_with_its_earlier_draws_unchanged(length_scale, tmp_path):
    X, y = wavy(25, 1)
    settings = {"n_terms": 12, "length_scale": length_scale, "chains": 2, "warmup": 40, "draws": 30}
    model = gp(method="stan", **settings).fit(X, y)
    before = model.predict_draws(NEW)
    assert (gp(method="stan", **settings, n_jobs=1).fit(X, y).predict_draws(NEW) == before).all()
    model.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    assert (loaded.predict_interval(NEW) == model.predict_interval(NEW)).all()
    assert loaded.truncation_ == model.truncation_
    after = loaded.extend().predict_draws(NEW)
    assert after.shape == (2, 60, 4)
    np.testing.assert_allclose(after[:, :30], before, rtol=0, atol=1e-12)
    loaded.partial_fit(*wavy(10, 1, seed=1)).report(tmp_path / "report.html")
    assert "35 rows" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "table",
    [
        (np.ones((30, 1)), wavy(30, 1)[1]),
        ([[0.0], [1.0]], [0.0, 1.0]),
        wavy(100, 1, noise=0),
        wavy(60_000, 1),
    ],
    ids=["no input varies", "two rows", "no noise", "many rows"],
)
def test_chains_converge_at_the_extremes(table):
    model = gp(method="stan", n_terms=24).fit(*table)
    assert model.diagnose().converged
    assert np.isfinite(model.predict_interval(NEW)).all()
