import copy

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from pystan_mix import NetworkRegressor, load
from pystan_mix.engine.runner import Runner

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (40, 2))
Y = 100 + 20 * (X[:, 0] + 0.5 * RNG.normal(size=40))
FIXED = {"n_neurons": 4, "variation": 2.0, "gain": 1.0, "noise": 0.7}
POSITIVE_SETTINGS = (
    *("n_neurons", "variation", "gain", "noise", "rho", "replicate", "restrict", "chains"),
    *("draws", "max_time", "max_depth", "inner_draws", "target_acceptance"),
    *("effort", "prior_medians", "prior_log_sd", "gain_ceiling", "trajectory", "repeats"),
)


def network(**settings):
    short = {"n_neurons": 4, "warmup": 20, "draws": 20, "random_state": 0, "progress": False}
    return NetworkRegressor(**short | settings)


def weights(model):
    return model.datatree_["posterior"]["weights"].values


@pytest.fixture(scope="module")
def converged():
    return network(**FIXED, sampler="direct", warmup="auto", draws="auto").fit(X, Y)


def test_predictions_summarise_the_draws(converged):
    f, noise = converged.predict_draws(X).reshape(-1, 40), 0.7 * Y.std()
    mean, std = converged.predict(X, return_std=True)
    lower, upper = converged.predict_interval(X, 0.8).T
    assert mean == pytest.approx(f.mean(axis=0))
    assert std == pytest.approx(np.sqrt(f.var(axis=0) + noise**2))
    assert stats.norm.cdf(lower, f, noise).mean(axis=0) == pytest.approx(0.1)
    assert stats.norm.cdf(upper, f, noise).mean(axis=0) == pytest.approx(0.9)
    assert (
        pytest.approx(np.quantile(f, [0.05, 0.95], 0)) == converged.predict_interval(X, of="mean").T
    )
    density = stats.norm.pdf(Y, f, noise).mean(axis=0)
    assert converged.log_predictive_density(X, Y) == pytest.approx(np.log(density))
    assert converged.predict_frame(X, 0.8).to_numpy() == pytest.approx(
        np.c_[mean, std, lower, upper]
    )


def test_loo_is_a_little_below_the_fit_to_the_same_rows(converged):
    loo = converged.loo()
    assert loo.elpd + loo.p == pytest.approx(converged.log_predictive_density(X, Y).sum())
    assert 1 < loo.p < 4  # a nearly linear network with three inputs


def test_many_draws_are_thinned_evenly_for_prediction(converged, monkeypatch):
    monkeypatch.setattr("pystan_mix.network.posterior._PREDICTION_NEURONS", 1)
    draws = converged.predict_draws(X)
    every = -(-draws[..., 0].size // 600)
    assert every > 1
    assert converged.predict(X) == pytest.approx(draws[:, ::every].mean(axis=(0, 1)))


def test_a_row_is_predicted_alike_among_many(converged):
    many = converged.predict_frame(np.tile(X, (20, 1))).to_numpy()
    assert many[-1] == pytest.approx(converged.predict_frame(X[-1:]).to_numpy()[0], rel=1e-12)


def test_the_weights_are_labelled_and_inside_the_ball(converged):
    stored = converged.datatree_["posterior"]["weights"]
    assert stored.dims == ("chain", "draw", "neuron", "input")
    assert list(stored["input"]) == ["intercept", "x0", "x1"]
    assert np.abs(stored).sum("input").max() <= 1


def test_relabelled_neurons_keep_the_verdict_and_shifted_predictions_lose_it(converged):
    model = copy.deepcopy(converged)
    before = model.diagnose()
    assert before.converged
    weights(model)[0] = weights(model)[0, :, ::-1]
    assert model.diagnose().converged
    assert model.diagnose().max_rhat == pytest.approx(before.max_rhat)
    weights(model)[0, :, :, 0] += 0.1
    assert not model.diagnose().converged
    assert "disagree about the predictions" in model.diagnose().problems[0]


@pytest.mark.parametrize("sampler", ["direct", "gibbs", "mala"])
def test_the_seed_and_not_the_number_of_jobs_decides_the_draws(sampler):
    one, two, other = (
        weights(
            network(**FIXED, sampler=sampler, draws=5, n_jobs=jobs, random_state=seed).fit(X, Y)
        )
        for jobs, seed in ((1, 0), (2, 0), (2, 1))
    )
    assert one.shape == (4, 5, 4, 3)
    assert np.array_equal(one, two)
    assert not np.array_equal(one, other)
    assert len(np.unique(one[:, -1, 0, 0])) == 4


def test_units_and_offsets_do_not_change_the_posterior(converged):
    model = NetworkRegressor(**converged.get_params()).fit(X * [1e6, 1e-3] + 273, Y / 1e9 - 4)
    restored = (model.predict(X * [1e6, 1e-3] + 273) + 4) * 1e9
    spread = converged.predict_draws(X).std(axis=(0, 1))
    error = spread * np.hypot(
        converged.diagnose().min_ess ** -0.5, model.diagnose().min_ess ** -0.5
    )
    assert (np.abs(restored - converged.predict(X)) < 4 * error).all()


def test_auto_takes_the_quicker_sampler_and_says_why():
    model = network(**FIXED).fit(X, Y)
    assert model.sampler_ == "direct"
    assert "quicker" in model.sampler_reason_


def test_an_automatic_run_extends_itself_until_it_passes():
    slow = {"trajectory": "nuts", "max_depth": 2}
    model = network(**FIXED, **slow, sampler="direct", warmup=100, draws="auto").fit(X, Y)
    assert weights(model).shape[1] > 500, "the first look is after 500 draws at the latest"
    assert model.diagnose().converged


def test_a_run_that_is_out_of_time_says_so_and_what_to_try():
    with pytest.warns(ConvergenceWarning, match="(?s)NOT converged.*max_time"):
        model = network(sampler="gibbs", draws="auto", max_time=0.01).fit(X, Y)
    assert "max_time ran out" in model.diagnose().notes[0]


def test_a_rho_below_the_certified_one_is_allowed_and_flagged():
    with pytest.warns(UserWarning, match="rho=0.5 is below the certified"):
        model = network(**FIXED, sampler="gibbs", rho=0.5).fit(X, Y)
    assert model.rho_ == 0.5
    assert "below the certified" in model.diagnose().problems[-1]


@pytest.mark.parametrize("sampler", ["direct", "gibbs", "mala"])
def test_a_loaded_run_extends_with_its_earlier_draws_unchanged(sampler, tmp_path):
    model = network(**FIXED, sampler=sampler, warmup=4, draws=4).fit(X, Y)
    model.save(tmp_path / "model.nc")
    longer = load(tmp_path / "model.nc").set_params(draws=7).extend()
    assert weights(longer).shape[1] == 7
    assert np.array_equal(weights(longer)[:, :4], weights(model))
    assert np.array_equal(weights(longer), weights(model.set_params(draws=3).extend()))


def test_changing_an_argument_after_the_fit_does_not_change_its_predictions(converged, tmp_path):
    copy.deepcopy(converged).set_params(gain=9, replicate=2).save(tmp_path / "model.nc")
    assert np.array_equal(load(tmp_path / "model.nc").predict(X), converged.predict(X))


def test_rows_without_a_target_are_dropped_and_mixed_columns_are_read():
    table = pd.DataFrame({"mg/L": X[:, 0], "site": np.where(X[:, 1] > 0, "a", "b"), "same": 1})
    table.loc[3, "mg/L"] = None
    y = pd.Series(Y, dtype="Float64").mask(np.arange(40) < 2)
    model = network(**FIXED).fit(table, y)
    assert model.datatree_["observed_data"]["y"].size == 38
    assert np.array_equal(model.predict(table[["site", "mg/L"]]), model.predict(table))


def with_value(array, value):
    changed = array.copy()
    changed.flat[5] = value
    return changed


@pytest.mark.parametrize(
    ("settings", "inputs", "y", "message"),
    [
        ({"scale": False}, with_value(X, np.nan), Y, "(?i)x1.*NaN|NaN.*x1"),
        ({"scale": False}, X, with_value(Y, np.nan), r"y\[5\] is NaN"),
        ({}, with_value(X, np.inf), Y, "(?i)x1.*inf|inf.*x1"),
        ({}, X, with_value(Y, -np.inf), r"y\[5\] is infinity"),
        ({}, X[:0], Y[:0], "0 sample"),
        ({}, pd.DataFrame(X[:0]), Y[:0], "no rows"),
        ({}, X, Y * np.nan, "None of the 40 rows"),
        ({}, X, Y * 0, "target is constant"),
        ({}, X, ["high"] * 40, "y must be numeric"),
        ({}, X[:, 0], Y, "Reshape"),
        ({}, X, Y[:-1], "40 rows but y has 39"),
        ({}, X, X, "1d array"),
        ({"scale": False}, with_value(X, -3.5), Y, r"x1 of X reaches -3\.5.*scale=True"),
        ({"activation": "squared_relu", "n_neurons": 5}, X, Y, "n_neurons=5 is odd"),
        ({"activation": "relu"}, X, Y, "'relu' is not allowed: use 'tanh' or 'squared_relu'"),
        ({"sampler": "mala"}, X, Y, "needs fixed scalars"),
        (FIXED | {"sampler": "mala", "restrict": 0.1}, X, Y, "cannot take restrict"),
        ({"n_neurons": 10**9}, X, Y, r"GB.*Lower n_neurons"),
        ({"draws": 10**9}, X, Y, r"GB.*Lower draws"),
        ({"chains": 10**5}, X, Y, "chains=100000"),
        ({"noise": 1e-200}, X, Y, "noise=1e-200"),
        *(
            ({name: value}, X, Y, f"{name}={value!r} is not allowed")
            for name in POSITIVE_SETTINGS
            for value in (0, -1, float("nan"), "many", True)
        ),
        ({"prior_medians": (3, 3)}, X, Y, "three numbers"),
        ({"prior_medians": (3, 0, 1)}, X, Y, "prior_medians=0"),
        ({"warmup": -1}, X, Y, "warmup=-1"),
        ({"n_jobs": 0}, X, Y, "n_jobs=0"),
        ({"random_state": -1}, X, Y, "random_state=-1"),
    ],
)
def test_bad_input_is_refused_before_stan_starts(monkeypatch, settings, inputs, y, message):
    monkeypatch.delattr(Runner, "launch")
    with pytest.raises(ValueError, match=message):
        network(**settings).fit(inputs, y)


def test_a_refused_refit_keeps_the_earlier_fit(converged):
    model = copy.deepcopy(converged)
    with pytest.raises(ValueError, match="constant"):
        model.fit(X[:, :1], 0 * Y)
    assert np.array_equal(model.predict(X), converged.predict(X))


def test_bad_requests_of_a_fit_are_refused(converged):
    with pytest.raises(NotFittedError):
        network().predict(X)
    with pytest.raises(ValueError, match="level=90"):
        converged.predict_interval(X, 90)
    with pytest.raises(ValueError, match="of='f'"):
        converged.predict_interval(X, of="f")
    with pytest.raises(ValueError, match=r"GB.*fewer rows"):
        converged.predict_draws(np.zeros((1_000_000, 2)))
