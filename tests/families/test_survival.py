"""Censored times: answers within the follow-up, the concordance, the report and the commands."""

import base64
import io
import re
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats
from typer.testing import CliRunner

from pystan_mix import NetworkRegressor, StackedRegressor, TruncatedGPRegressor
from pystan_mix.cli import app
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.survival import concordance, kaplan_meier
from tests.support import LIMIT

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = 400
QUIET = {"random_state": 0, "progress": False}
RNG = np.random.default_rng(0)
X = pd.DataFrame({"arm": RNG.choice(["old", "new"], ROWS), "age": RNG.uniform(-1, 1, ROWS)})
END = 600.0  # of the study


def law_of(arm):
    return stats.weibull_min(1.5, scale=400 * np.exp(0.5 * (arm == "new") - 0.7 * X["age"]))


LIFE = law_of(X["arm"]).rvs(random_state=RNG)
LEAVING = np.minimum(RNG.exponential(2000, ROWS), END)
TIME = np.minimum(LIFE, LEAVING)
DIED = LIFE <= LEAVING


def true_value(arm, quantile=None, above=None, horizon=END):
    """Return an estimand among all the rows, if they were in this arm."""

    def survival(time):
        return law_of(arm).sf(time).mean()

    if quantile:
        return optimize.brentq(lambda time: 1 - survival(time) - quantile, 1, 1e4)
    return survival(above) if above else integrate.quad(survival, 0, horizon)[0]


@pytest.fixture(scope="module", params=["gp", "network", "stack"])
def model(request):
    estimator = {
        "gp": TruncatedGPRegressor(family="weibull", method="exact"),
        "network": NetworkRegressor(2, family="weibull", chains=2, warmup=100, draws=150),
        "stack": StackedRegressor(["linear", "gp"]),
    }[request.param]
    return estimator.set_params(**QUIET).fit(X, TIME, event=DIED)


@pytest.mark.parametrize("of", [{}, {"horizon": 300}, {"above": 365}, {"quantile": 0.5}], ids=str)
def test_each_estimand_is_found_and_its_contrast_is_the_difference_of_its_effects(model, of):
    effect = model.effect("arm", ["old", "new"], **of)
    sds = (effect["upper"] - effect["lower"]) / (2 * stats.norm.ppf(0.95))
    truth = [true_value(arm, **of) for arm in ("old", "new")]
    assert (np.abs(effect["mean"] - truth) < LIMIT * sds).all()
    assert (sds < 0.15 * effect["mean"]).all()
    contrast = model.contrast("arm", "old", "new", **of).iloc[0]
    assert contrast["mean"] == pytest.approx(np.diff(effect["mean"])[0])
    assert contrast["lower"] > 0


def test_the_answers_agree_with_the_predictions(model):
    treated = X.assign(arm="new")
    assert model.horizon_ == END
    above = model.effect("arm", "new", above=365)["mean"][0]
    assert above == pytest.approx(1 - model.predict_cdf(treated, 365).mean())
    plain = model.effect("arm", "new", horizon=np.inf)["mean"][0]
    assert plain == pytest.approx(model.predict(treated).mean())
    median = model.effect("arm", "new", quantile=0.5)["mean"][0]
    assert model.predict_cdf(treated, median).mean() == pytest.approx(0.5, abs=0.005)


@pytest.mark.parametrize(
    ("of", "words"),
    [
        ({"above": 1, "horizon": 2}, "above and horizon each say.*Give only one"),
        ({"quantile": 50}, "quantile=50 is not allowed"),
        ({"above": "a year"}, "use one finite number"),
        ({"horizon": np.nan}, "use one finite number"),
    ],
)
def test_an_estimand_that_means_nothing_is_refused(model, of, words):
    with pytest.raises(ValueError, match=words):
        model.contrast("arm", "old", "new", **of)


def test_the_report_has_survival_curves_and_no_time_past_the_follow_up(model, tmp_path):
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("Kaplan and Meier", "Concordance", "counted up to 600"))
    assert "RMSE" not in page.split("In brief")[1].split("</section>")[0]
    drawings = [base64.b64decode(each).decode() for each in re.findall(r"base64,([^\"]+)", page)]
    of_times = [svg for svg in drawings if "counted up to" in svg or "lasts longer" in svg]
    ticks = [float(each) for svg in of_times for each in re.findall(r">(\d+)</text>", svg)]
    assert 400 <= max(ticks) <= END


def test_means_past_the_follow_up_are_found():
    line = TruncatedGPRegressor(family="weibull", covariance="linear", method="exact", **QUIET)

    def codes(end):
        line.fit(X, np.minimum(LIFE, end), censored=end < LIFE)
        return [finding.code for finding in line.diagnose().findings]

    assert (codes(200), codes(2000)) == (["beyond_follow_up"], [])


def test_the_concordance_is_the_share_of_known_pairs_in_order():
    rng = np.random.default_rng(1)
    y, predictions = rng.integers(0, 8, (2, 40)).astype(float)
    censored = rng.integers(0, 2, 40)
    weights = rng.uniform(0.5, 2, 40)
    pairs = [
        (weights[i] * weights[j], np.sign(predictions[j] - predictions[i]))
        for i, j in permutations(range(40), 2)
        if not censored[i] and (y[j], censored[j]) > (y[i], 0)
    ]
    shares, signs = np.transpose(pairs)
    rows = Rows(np.zeros((40, 0)), y, weights, censored=censored)
    assert concordance(rows, predictions) == pytest.approx(
        np.average(signs + 1, weights=shares) / 2
    )


def test_kaplan_and_meiers_curve_is_scipys():
    days = np.ceil(TIME / 10)
    expected = stats.ecdf(stats.CensoredData.right_censored(days, ~DIED)).sf
    curve = kaplan_meier(Rows(np.zeros((ROWS, 0)), days, censored=1 - DIED))
    assert curve.shares == pytest.approx(expected.evaluate(curve.times))


def test_the_commands_give_chances_estimands_and_the_concordance(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(days=TIME, died=DIED).to_csv("t.csv", index=False)

    def run(command):
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert result.exit_code == 0
        return result

    def table(command):
        return pd.read_csv(io.StringIO(run(command).stdout))

    run("fit t.csv --target days --event died --out o --model gp --family auto --set method=exact")
    chances = table("predict o t.csv --above 100 --above 365")
    assert (chances["p_above_100"] > chances["p_above_365"]).all()
    at_a_year = table("effects o arm --above 365").set_index("value")["mean"]
    assert at_a_year["new"] == pytest.approx(true_value("new", above=365), abs=0.08)
    assert "counted up to 600" in run("effects o arm").stderr
    by_truth = concordance(Rows(X, TIME, censored=1 - DIED), law_of(X["arm"]).median())
    assert table("evaluate o t.csv")["concordance"][0] == pytest.approx(by_truth, abs=0.01)
