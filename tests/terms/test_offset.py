"""An offset is added as it is, in every model, and goes wherever its rows go."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import PoissonRegressor

from pystan_mix import (
    NetworkRegressor,
    StackedRegressor,
    TruncatedGPClassifier,
    TruncatedGPRegressor,
)
from pystan_mix.effects.answers import Question
from pystan_mix.report.layout import write_report
from pystan_mix.storage import files, saved
from pystan_mix.verdict.judge import judged
from tests.terms.fits import fitted, new_rows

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


@pytest.fixture(scope="module", params=MODELS)
def fit(request):
    return fitted(MODELS[request.param], X, Y, offset=OFFSET)


def test_it_moves_a_prediction_by_exactly_itself(fit):
    at = np.zeros((2, 1))
    low, high = fit.means(new_rows(fit, at, offset=np.array([990.0, 1015.0])))
    assert high - low == pytest.approx(25)


def test_the_rest_of_f_is_that_of_least_squares_on_y_less_the_offset(fit):
    slope, intercept = np.polyfit(X[:, 0], Y - OFFSET, 1)
    law = fit.predictor()(new_rows(fit, X, offset=OFFSET))
    misses = law.mean() - (OFFSET + intercept + slope * X[:, 0])
    assert np.sqrt(np.mean(misses**2)) < 4 * NOISE / np.sqrt(300)
    assert law.sd().mean() == pytest.approx(NOISE, rel=4 / np.sqrt(2 * 300))
    contrast = Question(fit).contrast(0, -0.5, 0.5, None, False, None)
    assert contrast["mean"][0] == pytest.approx(slope, abs=4 * SLOPE_ERROR)


def test_the_checks_and_their_yardsticks_see_it(fit):
    assert fit.checked.errors()[0] < 1.2 * NOISE
    assert {each.code for each in judged(fit, fit.diagnosis).findings} <= {"chains_disagree"}


def test_it_is_saved_and_reported(fit, tmp_path):
    saved.save(tmp_path / "model.nc", fit)
    loaded = saved.restore(*files.read(tmp_path / "model.nc"))
    rows = new_rows(fit, X[:5], offset=OFFSET[:5])
    assert np.array_equal(loaded.mean_draws(rows), fit.mean_draws(rows))
    write_report(loaded, tmp_path / "report.html")
    assert "What matters most" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_rows_that_lack_it_are_refused(fit):
    with pytest.raises(ValueError, match="had an offset, and these rows have none"):
        fit.means(new_rows(fit, X))


def test_for_counts_it_gives_the_classical_fit_of_rates():
    rng = np.random.default_rng(1)
    years = rng.uniform(1, 20, 300)
    counts = rng.poisson(years * np.exp(0.5 * X[:, 0]))
    model = TruncatedGPRegressor(family="poisson", covariance="linear", method="exact")
    fit = fitted(model, X, counts, offset=np.log(years))
    classical = PoissonRegressor(alpha=0).fit(X, counts / years, sample_weight=years)
    rates = fit.means(new_rows(fit, X, offset=np.zeros(300)))
    assert rates == pytest.approx(classical.predict(X), rel=0.005)


def test_for_two_classes_it_is_added_to_the_log_odds():
    rng = np.random.default_rng(2)
    offset = rng.normal(0, 2, 300)
    truth = expit(offset + X[:, 0])
    model = TruncatedGPClassifier(covariance="linear", method="exact")
    fit = fitted(model, X, rng.random(300) < truth, offset=offset)
    # Two coefficients, each with an error near 0.15, and a slope of at most a quarter.
    assert np.abs(fit.means(new_rows(fit, X, offset=offset)) - truth).mean() < 0.06


def test_unordered_classes_refuse_it():
    with pytest.raises(ValueError, match="no one place to go"):
        fitted(TruncatedGPClassifier(method="exact"), X, np.arange(300) % 3, offset=OFFSET)
