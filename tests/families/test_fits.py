"""Every family, in both models, from `fit` to the saved file."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import pystan_mix
from pystan_mix import NetworkRegressor, TruncatedGPClassifier, TruncatedGPRegressor, load
from pystan_mix.core.rows import Rows
from tests.families import cases
from tests.families.cases import CASES
from tests.support import LIMIT, z_scores

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"random_state": 0, "progress": False}
MODELS = {
    "network": (
        "Network",
        {"n_neurons": 4, "chains": 2, "warmup": 100, "draws": 100, "max_depth": 6},
    ),
    "stan": ("TruncatedGP", {"chains": 2, "warmup": 150, "draws": 300}),
    "exact": ("TruncatedGP", {"method": "exact"}),
}


def estimator(model, family, **changes):
    kind, settings = MODELS[model]
    made = getattr(pystan_mix, kind + ("Classifier" if family.n_classes else "Regressor"))
    settings = settings | ({"noise": "varying"} if family.varying else {})
    settings = settings | ({"zeros": True} if family.zeros else {})
    return made(family=family.name, **{"trend": True} | settings | QUIET | changes)


# One of each kind. The others are fitted in the slow suite.
QUICK = ("normal", "gamma, varying", "beta with ends", "poisson with zeros", "binomial", "ordinal")


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(name, marks=() if name in QUICK else pytest.mark.slow)
        for name in CASES
        if not name.startswith(("student_t,", "lognormal,"))
    ],
)
def fits(request):
    family = CASES[request.param]
    X, y, extras, _ = cases.table(family, 150)
    return family, {model: estimator(model, family).fit(X, y, **extras) for model in MODELS}


def test_new_rows_score_nearly_as_well_as_under_the_truth_and_are_calibrated(fits):
    family, models = fits
    X, y, extras, truth = cases.table(family, 600, seed=1)
    for model in models.values():
        assert model.family_ == family.name
        assert model.log_predictive_density(X, y, **extras).mean() > truth.mean() - 0.2
        assert model.posterior_.checked.calibration.calibrated is not False


def test_the_laplace_approximation_is_close_to_stans_posterior_and_says_what_it_is(fits):
    (family, models), X = fits, np.random.default_rng(2).uniform(-1, 1, (30, 2))
    exact, sampled = (np.concatenate(models[name].predict_draws(X)) for name in ("exact", "stan"))
    assert np.median(np.abs(exact.mean(axis=0) - sampled.mean(axis=0)) / sampled.std(axis=0)) < 0.3
    assert np.median(exact.std(axis=0) / sampled.std(axis=0)) == pytest.approx(1, abs=0.2)
    said = "Laplace approximation" in " ".join(models["exact"].diagnose().notes)
    assert said == (family.varying or family.zeros or family.name not in ("normal", "lognormal"))


@pytest.mark.parametrize("name", MODELS)
def test_all_the_predictions_describe_one_law_within_the_support(fits, name):
    (family, models), X = fits, np.array([[0.3, -0.2], [-0.9, 0.9], [40, -40]])
    model = models[name]
    means, new = model.predict_draws(X), model.predict_draws(X, of="observation")
    if family.n_classes:
        each = model.predict_proba(X)
        assert each.sum(axis=1) == pytest.approx(1)
        assert each[:2] == pytest.approx(means.mean(axis=(0, 1))[:2], abs=0.02)
        assert np.abs(z_scores(1.0 * (new[..., :2] == 1), each[:2, 1])).max() < LIMIT
        assert np.log(each[:, 1]) == pytest.approx(model.log_predictive_density(X, [1, 1, 1]))
        return
    ends = model.predict_quantiles(X, [0.2, 0.5, 0.8])
    assert ends[:, [0, 2]] == pytest.approx(model.predict_interval(X, 0.6))
    assert np.isfinite(ends).all()
    assert model.predict(X[:2]) == pytest.approx(means.mean(axis=(0, 1))[:2], rel=0.02, abs=0.02)
    below = model.predict_cdf(X[:2], ends[:2, 0])
    assert np.abs(z_scores(1.0 * (new[..., :2] <= ends[:2, 0]), below)).max() < LIMIT
    if family.support.discrete:
        assert (below >= 0.2).all()
        assert (model.predict_cdf(X[:2], ends[:2, 0] - 1) < 0.2).all()
        assert all(((each >= 0) & (each % 1 == 0)).all() for each in (ends, new))
        units = {"trials" if "trials" in family.accepts else "exposure": [2, 7]}
        assert model.predict(X[:2], **units) == pytest.approx([2, 7] * model.predict(X[:2]))
        return
    support = family.support
    at_atom = np.isin(ends[:2, 0], support.atoms)
    assert (below[at_atom] >= 0.2).all()
    assert below[~at_atom] == pytest.approx(0.2)
    for values in (ends, new):
        is_between = (support.lowest < values) & (values < support.highest)
        assert (is_between | np.isin(values, support.atoms)).all()


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_or_pickled_fit_is_the_same_and_goes_on_alike(fits, name, tmp_path):
    model, X = fits[1][name], np.array([[0.3, -0.2], [-0.9, 0.9]])
    model.save(tmp_path / "model.nc")
    copies = load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model))
    for each in copies:
        assert np.array_equal(each.predict(X), model.predict(X))
        assert np.array_equal(each.predict_draws(X), model.predict_draws(X))
        assert each.diagnose().problems == model.diagnose().problems
    if name != "exact":
        first, second = (each.set_params(draws=5).extend().predict_draws(X) for each in copies)
        assert np.array_equal(first, second)
        assert first[:, :-5] == pytest.approx(model.predict_draws(X), rel=1e-9)


@pytest.mark.parametrize(
    ("name", "model"), [("ordinal", "network"), ("negative_binomial", "exact")]
)
def test_the_report_names_the_family(name, model, tmp_path):
    X, y, extras, _ = cases.table(CASES[name], 60)
    y = np.array(["<a>", "b", "c", "d"])[y.astype(int)] if name == "ordinal" else y
    estimator(model, CASES[name]).fit(X, y, **extras).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"{name}. Set by the family argument" in page
    assert ("Reliability." in page, "Laplace approximation" in page) == (
        name == "ordinal",
        model == "exact",
    )
    assert "<a>" not in page


def test_weights_under_normal_noise_give_the_weighted_process_in_closed_form():
    X, y, _, _ = cases.table(CASES["normal"], 40)
    weights = np.random.default_rng(0).uniform(0.2, 5, 40)
    fixed = {"length_scale": 0.6, "amplitude": 1.3, "noise": 0.4, "scale": False, "n_terms": 40}
    model = TruncatedGPRegressor(method="exact", weighting="counts", **fixed).fit(
        X, y, sample_weight=weights
    )
    kernel = 1.3**2 * np.exp(-0.5 * np.square((X[:, None] - X) / 0.6).sum(axis=2))
    gain = kernel @ np.linalg.inv(kernel + np.diag(0.16 / weights))
    mean, sd = model.predict(X, return_std=True)
    assert mean == pytest.approx(gain @ y, abs=1e-5)
    assert sd**2 == pytest.approx(0.16 + np.diag(kernel - gain @ kernel), abs=1e-5)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("side", [1, -1])
def test_censoring_on_either_side_is_undone(model, side):
    X, y, _, _ = cases.table(CASES["normal"], 200)
    cut = side * y > 0.4
    fit = estimator(model, CASES["normal"]).fit(
        X, np.where(cut, 0.4 * side, y), censored=side * cut
    )
    assert abs((fit.predict(X) - y)[cut].mean()) < 0.3 < abs(0.4 * side - y[cut].mean())
    tail = np.exp(fit.log_predictive_density(X[:5], np.zeros(5), censored=np.full(5, side)))
    assert tail == pytest.approx((side > 0) - side * fit.predict_cdf(X[:5], 0), abs=1e-12)


def test_censored_times_give_the_classical_weibull_fit():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 600)
    times = 200 * np.exp(0.7 * x) * rng.weibull(1.6, 600)
    y = np.minimum(times, 250)
    ended = times < 250

    def law(point, x):
        return stats.weibull_min(np.exp(point[2]), scale=np.exp(point[0] + point[1] * x))

    def loss(point):
        return -np.where(ended, law(point, x).logpdf(y), law(point, x).logsf(y)).sum()

    best = optimize.minimize(loss, [5.0, 0.0, 0.0]).x
    at = np.array([-0.8, 0.0, 0.8])
    for method in ("exact", "stan"):
        model = TruncatedGPRegressor(family="weibull", covariance="linear", method=method, **QUIET)
        model.fit(x[:, None], y, event=ended)
        # Half of the estimates' own standard errors, which are about 4%.
        assert 1 / model.noise_ == pytest.approx(np.exp(best[2]), rel=0.02)
        assert model.predict(at[:, None]) == pytest.approx(law(best, at).mean(), rel=0.02)


def test_varying_noise_covers_the_quiet_rows_and_the_noisy_ones():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3800, 2))
    y = rng.normal(np.sin(3 * X[:, 0]), 0.07 * 15 ** ((X[:, 1] + 1) / 2))
    low, high = (
        TruncatedGPRegressor(noise="varying", method="exact")
        .fit(X[:800], y[:800])
        .predict_interval(X[800:])
        .T
    )
    covered = pd.Series((low < y[800:]) & (y[800:] < high)).groupby(pd.cut(X[800:, 1], 3)).mean()
    assert covered.between(0.85, 0.95).all()


@pytest.mark.parametrize(
    "name", ["normal", "student_t", "lognormal", "poisson", "negative_binomial"]
)
def test_the_automatic_family_is_the_one_that_made_the_table(name):
    X, y, extras, _ = cases.table(CASES[name], 300)
    y = y + 9 * (name in ("normal", "student_t"))  # so that the lognormal is tried too
    model = TruncatedGPRegressor(family="auto", method="exact").fit(X, y, **extras)
    assert model.family_ == name
    assert f"So {name} is" in model.family_reason_


def test_relevance_finds_the_inputs_that_matter():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (150, 12))
    y = rng.normal(np.sin(3 * X[:, 4]), 0.2)
    model = NetworkRegressor(
        8, prior="relevance", chains=2, warmup=200, draws=100, max_depth=7, **QUIET
    )
    relevance = (
        model.fit(X, y).datatree_["posterior"]["relevance"].median(["chain", "draw"]).to_numpy()[1:]
    )
    assert relevance[4] > 10 * np.delete(relevance, 4).max()


@pytest.mark.parametrize("model", MODELS)
def test_separable_classes_and_a_class_of_one_row_get_sensible_probabilities(model):
    X = np.linspace(-1, 1, 40)[:, None]
    each = estimator(model, CASES["bernoulli"]).fit(X, X[:, 0] > 0).predict_proba(X)[:, 1]
    doubt = 0.15 if model == "exact" else 0.05  # a normal law cannot follow this lopsided posterior
    assert 0 < each[0] < doubt < 1 - doubt < each[-1] < 1
    y = np.where(np.arange(40) == 7, "rare", np.where(X[:, 0] > 0, "high", "low"))
    each = estimator(model, CASES["categorical"]).fit(X, y).predict_proba(X)
    assert 0.002 < each[:, 2].mean() < 0.1


@pytest.mark.parametrize("model", MODELS)
def test_a_group_of_zeros_gets_a_small_positive_mean(model):
    X = pd.DataFrame({"site": ["a", "b", "c"] * 20})
    y = stats.poisson([0, 3, 6] * 20).rvs(random_state=0)
    means = estimator(model, CASES["poisson"]).fit(X, y).predict(X[:3])
    assert 0 < means[0] < 0.4
    assert means[1:] == pytest.approx([y[1::3].mean(), y[2::3].mean()], rel=0.1)


@pytest.mark.parametrize(
    ("y", "family", "classes"),
    [
        (["no", "yes", None, "yes"], "bernoulli", ["no", "yes"]),
        ([True, False, True, True], "bernoulli", [False, True]),
        (pd.Series([3, 1, None, 2], dtype="Int64"), "categorical", [1, 2, 3]),
        (
            pd.Categorical(["low", "high", "mid", "low"], ["low", "mid", "unseen", "high"], True),
            "ordinal",
            ["low", "mid", "high"],
        ),
    ],
)
def test_labels_keep_their_names_and_any_order(y, family, classes, tmp_path):
    X = np.arange(4.0)[:, None]
    TruncatedGPClassifier(method="exact").fit(X, y).save(tmp_path / "model.nc")
    model = load(tmp_path / "model.nc")
    assert (model.family_, model.levels_.tolist()) == (family, classes)
    assert model.classes_.tolist() == sorted(classes)
    assert set(model.predict(X)) <= set(classes)


def test_relevance_finds_a_curve_without_a_slope_among_many_useless_inputs():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (700, 30))
    f = np.cos(3 * X[:, 7])
    model = NetworkRegressor(
        8, prior="relevance", chains=2, warmup=100, draws=50, max_depth=6, **QUIET
    ).fit(X[:200], rng.normal(f[:200], 0.2))
    assert np.sqrt(np.mean(np.square(model.predict(X[200:]) - f[200:]))) < 0.25 * f.std()


def test_a_heavy_tailed_forecast_is_smooth_where_the_noise_is_far_less_than_the_doubt():
    X = np.linspace(-1, 1, 12)[:, None]
    model = TruncatedGPRegressor(
        length_scale=0.3, noise=1e-4, method="exact", family="student_t", covariance="matern12"
    ).fit(X, np.sin(3 * X[:, 0]))
    middle = np.zeros((201, 1))
    grid = np.linspace(*model.predict_interval(middle[:1], 0.8)[0], 201)
    assert np.ptp(model.log_predictive_density(middle, grid)) < 1.1  # a normal's is 0.82


def test_copies_do_not_make_a_varying_noise_run_away():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (650, 3))
    y = rng.normal(np.sin(3 * X[:, 0]) + np.abs(X[:, 1]), 0.05)
    rows = np.r_[np.arange(150), np.arange(20).repeat(2)]
    model = TruncatedGPRegressor(method="exact", covariance="matern12", noise="varying")
    model.set_params(repeats="keep", random_state=0, draws=10).fit(X[rows], y[rows])
    _, amplitude_of_log_noise, noise = model.posterior_.solver.values
    assert amplitude_of_log_noise < 2
    assert noise > 1e-3
    assert model.evaluate(X[150:], y[150:])["coverage"] > 0.85


@pytest.mark.parametrize("model", MODELS)
def test_a_doubtful_varying_noise_leaves_a_prices_mean_near_the_truth(model):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(560, 5))
    noise = 0.7 * np.exp(0.4 * X[:, 1])
    y, truth = np.exp(rng.normal(X[:, 0], noise)), np.exp(X[:, 0] + noise**2 / 2)
    kind, settings = MODELS[model]
    fit = getattr(pystan_mix, f"{kind}Regressor")(family="lognormal", noise="varying", **settings)
    fit.set_params(**QUIET).fit(X[:60], y[:60])
    assert (fit.predict(X[60:]) / truth[60:]).max() < 10
    assert (fit.predict_interval(X[60:], of="mean")[:, 1] / truth[60:]).max() < 100


def test_a_prices_noise_may_exceed_its_whole_spread_where_the_rows_say_so():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (500, 1))
    y = np.exp(rng.normal(0, 0.15 * np.exp(1.3 * X[:, 0])))
    model = TruncatedGPRegressor(family="lognormal", noise="varying", method="exact", **QUIET)
    width = np.ptp(np.log(model.fit(X, y).predict_interval([[0.9]])))
    assert width == pytest.approx(2 * stats.norm.ppf(0.95) * 0.15 * np.exp(1.3 * 0.9), rel=0.2)


@pytest.mark.parametrize(
    ("noise", "inputs", "ceiling"), [(0.2, 1, 1.5), (1.0, 1, 3.0), (1.0, 500, 3 * np.sqrt(10))]
)
def test_the_ceiling_of_a_prices_noise_follows_what_a_line_leaves(noise, inputs, ceiling):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, inputs))
    rows = Rows(X, np.exp(rng.normal(3 * X[:, 0], noise)))
    found = CASES["lognormal, varying"].noise_ceiling(rows)
    assert found == pytest.approx(ceiling, rel=LIMIT / np.sqrt(2 * 400))
