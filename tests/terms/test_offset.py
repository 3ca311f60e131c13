"""An offset is added as it is, in every model, and goes wherever its rows go."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import PoissonRegressor

from pystan_mix import (
    NetworkRegressor,
    StackedRegressor,
    TruncatedGPClassifier,
    TruncatedGPRegressor,
    load,
)

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (300, 1))
# It follows the input, so a model that lost it would put its effect into the slope.
OFFSET = 1000 + 4 * X[:, 0] + RNG.normal(0, 3, 300)
NOISE = 0.5
Y = OFFSET + 2 * X[:, 0] + RNG.normal(0, NOISE, 300)
SLOPE_ERROR = NOISE / np.sqrt(300) / X.std()
MODELS = {
    "network": NetworkRegressor(4, chains=2, warmup=150, draws=150),
    "closed form": TruncatedGPRegressor(method="exact"),
    "gp in Stan": TruncatedGPRegressor(8, chains=2, warmup=150, draws=150),
    "stack": StackedRegressor(["linear", "gp", 4], family="normal", chains=2, effort=0.2),
}


def table(x, offset):
    return pd.DataFrame({"x": np.ravel(x), "known": offset})


def fitted(estimator, offset, y):
    estimator.set_params(formula="offset(known) + f(.)", random_state=0, n_jobs=1, progress=False)
    return estimator.fit(table(X, offset), y)


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return fitted(MODELS[request.param], OFFSET, Y)


def test_it_moves_a_prediction_by_exactly_itself(model):
    low, high = model.predict(table([0, 0], [990.0, 1015.0]))
    assert high - low == pytest.approx(25)


def test_the_rest_of_f_is_that_of_least_squares_on_y_less_the_offset(model):
    slope, intercept = np.polyfit(X[:, 0], Y - OFFSET, 1)
    means, sds = model.predict(table(X, OFFSET), return_std=True)
    misses = means - (OFFSET + intercept + slope * X[:, 0])
    assert np.sqrt(np.mean(misses**2)) < 4 * NOISE / np.sqrt(300)
    assert sds.mean() == pytest.approx(NOISE, rel=4 / np.sqrt(2 * 300))
    contrast = model.contrast("x", -0.5, 0.5)
    assert contrast["mean"].item() == pytest.approx(slope, abs=4 * SLOPE_ERROR)


def test_the_checks_and_their_yardsticks_see_it(model):
    assert model.posterior_.checked.errors()[0] < 1.2 * NOISE
    assert {each.code for each in model.diagnose().findings} <= {"chains_disagree"}


def test_it_is_saved_and_reported(model, tmp_path):
    model.save(tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    rows = table(X[:5], OFFSET[:5])
    assert np.array_equal(loaded.predict_draws(rows), model.predict_draws(rows))
    loaded.report(tmp_path / "report.html")
    assert "What matters most" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_rows_that_lack_it_are_refused(model):
    with pytest.raises(ValueError, match="lacks 'known'"):
        model.predict(pd.DataFrame({"x": [0.0]}))
    with pytest.raises(ValueError, match=r"offset\(known\) .* known is missing"):
        model.predict(table([0, 0], [1000, np.nan]))


def test_for_counts_it_gives_the_classical_fit_of_rates():
    rng = np.random.default_rng(1)
    years = rng.uniform(1, 20, 300)
    counts = rng.poisson(years * np.exp(0.5 * X[:, 0]))
    model = TruncatedGPRegressor(family="poisson", covariance="linear", method="exact")
    fitted(model, np.log(years), counts)
    classical = PoissonRegressor(alpha=0).fit(X, counts / years, sample_weight=years)
    rates = model.predict(table(X, 0.0))
    assert rates == pytest.approx(classical.predict(X), rel=0.005)


def test_for_two_classes_it_is_added_to_the_log_odds():
    rng = np.random.default_rng(2)
    offset = rng.normal(0, 2, 300)
    truth = expit(offset + X[:, 0])
    model = TruncatedGPClassifier(covariance="linear", method="exact")
    fitted(model, offset, rng.random(300) < truth)
    # Two coefficients, each with an error near 0.15, and a slope of at most a quarter.
    assert np.abs(model.predict_proba(table(X, offset))[:, 1] - truth).mean() < 0.06


def test_unordered_classes_refuse_it():
    with pytest.raises(ValueError, match="no one place to go"):
        fitted(TruncatedGPClassifier(method="exact"), OFFSET, np.arange(300) % 3)
