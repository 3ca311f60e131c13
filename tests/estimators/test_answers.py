"""Effects, contrasts, importance and scores, against a truth that is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from pystan_mix import TruncatedGPClassifier, TruncatedGPRegressor
from pystan_mix.tables import ExtrapolationWarning
from tests.estimators.quick import NAMES, mixed_table, quick
from tests.support import LIMIT, run_cli

EXACT = {"method": "exact", "random_state": 0, "progress": False}


def houses(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "area": rng.uniform(50, 250, rows),
            "view": rng.choice(["none", "=lake"], rows),
            "agent": rng.choice(list("abcdefgh"), rows),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, rows), "D"),
        }
    )
    days = (X["sold"] - pd.Timestamp("2020-01-01")).dt.days
    mean = 2 * X["area"] + 80 * (X["view"] == "=lake") + 0.05 * days
    return X, (mean + rng.normal(0, 20, rows)).rename("price")


X, Y = houses(300, 0)


@pytest.fixture(scope="module")
def model():
    return TruncatedGPRegressor(covariance="matern52", **EXACT).fit(X, Y)


def assert_near(row, truth):
    sd = (row["upper"] - row["lower"]) / (2 * stats.norm.ppf(0.95))
    assert abs(row["mean"] - truth) < LIMIT * sd < abs(truth)


def test_contrasts_find_the_true_differences_in_the_tables_own_units(model):
    lake = model.contrast("view", "none", "=lake").iloc[0]
    assert_near(lake, 80)
    assert lake["probability"] > 0.99
    assert_near(model.contrast("area", 100, 200).iloc[0], 200)
    assert_near(model.contrast("area", step=10).iloc[0], 20)
    assert_near(model.contrast("sold", "2020-03-01", "2022-03-01").iloc[0], 36.5)


def test_an_effect_is_the_average_of_the_predictions(model):
    found = model.effect("area", [100, 200], X=X[:40])
    expected = [model.predict(X[:40].assign(area=value)).mean() for value in (100, 200)]
    assert list(found.columns) == ["value", "mean", "lower", "upper"]
    assert found["mean"].to_numpy() == pytest.approx(expected, abs=1)
    assert set(model.effect("view")["value"]) == {"none", "=lake"}


def test_by_answers_within_each_level_or_quartile(model):
    assert set(model.contrast("area", 100, 200, by="view")["view"]) == {"none", "=lake"}
    assert len(model.contrast("view", "none", "=lake", by="area")) == 4


def test_importance_is_an_additive_effects_sd_and_near_zero_for_a_useless_column(model):
    found = model.importance()["mean"]
    assert list(found.index) == ["area", "view", "sold", "agent"]
    assert found["area"] == pytest.approx(2 * X["area"].std(), rel=0.1)
    assert found["agent"] < 0.03 * found["area"]


def test_the_scores_agree_with_the_normal_laws_formulas():
    fit, (new, y) = TruncatedGPRegressor(**EXACT).fit(X[["area"]], Y), houses(400, 1)
    new = new[["area"]].clip(X["area"].min(), X["area"].max())
    mean, sd = fit.predict(new, return_std=True)
    z, found = (y - mean) / sd, fit.evaluate(new, y)
    crps = sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    assert found["log_score"] == pytest.approx(stats.norm.logpdf(y, mean, sd).mean())
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean((y - mean) ** 2)))
    assert found["coverage"] == np.mean(np.abs(z) < stats.norm.ppf(0.95))
    assert found["crps"] == pytest.approx(crps.mean(), rel=0.01)


def test_a_rate_ratio_is_recovered_from_counts():
    exposure = np.random.default_rng(2).uniform(1, 5, len(X))
    y = np.random.default_rng(3).poisson(exposure * np.where(X["view"] == "none", 2, 6))
    fit = TruncatedGPRegressor(family="poisson", **EXACT).fit(X, y, exposure=exposure)
    assert_near(fit.contrast("view", "none", "=lake", ratio=True).iloc[0], 3)


def test_the_effects_on_classes_are_probabilities():
    y = pd.cut(Y, 3, labels=["low", "fair", "high"]).astype(str)
    fit = TruncatedGPClassifier(**EXACT).fit(X[["area", "view"]], y)
    assert fit.effect("view").groupby("value")["mean"].sum().to_numpy() == pytest.approx(1)
    assert fit.evaluate(X[["area", "view"]], y)["accuracy"] == fit.score(X[["area", "view"]], y)


def test_thin_evidence_is_warned_of(model):
    with pytest.warns(ExtrapolationWarning, match="'area'"):
        model.contrast("area", 100, 900)
    few = X[["area"]].assign(kind=["rare"] * 4 + ["usual"] * 296, flag=(X.index > 294) * 1)
    fit = TruncatedGPRegressor(**EXACT).fit(few, Y)
    with pytest.warns(UserWarning, match="'rare' has 4 rows"):
        fit.contrast("kind", "usual", "rare")
    with pytest.warns(UserWarning, match="'rare' has 4 rows"):
        fit.contrast("area", 100, 200, by="kind")
    with pytest.warns(UserWarning, match="'flag', 1 has 5 rows"):
        fit.contrast("flag", 0, 1)


@pytest.mark.filterwarnings("error::pystan_mix.ExtrapolationWarning")
def test_a_contrast_warns_only_if_it_makes_rows_that_never_occur(model):
    assert len(model.contrast("area", X["area"].min(), X["area"].max(), by="agent")) == 8
    tied = X[["area"]].assign(rooms=(X["area"] / 30).round())
    fit = TruncatedGPRegressor(**EXACT).fit(tied, Y)
    with pytest.warns(ExtrapolationWarning, match="'area' is tied to other columns"):
        fit.contrast("area", 100, 200)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("aera", 1, 2), {}, "area"),
        (("view", "none", "sea"), {}, "has the levels"),
        (("view",), {"step": 1}, "takes no step"),
        (("area", 100), {}, "two values"),
        (("area", 100, 200), {"level": 90}, "level=90"),
    ],
)
def test_a_bad_question_is_refused(model, arguments, options, message):
    with pytest.raises(ValueError, match=message):
        model.contrast(*arguments, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_every_estimator_answers(name):
    table, y = mixed_table()
    fit = quick(name).fit(table, y)
    assert np.isfinite(fit.importance().to_numpy()).all()
    assert len(fit.effect(table.columns[0])) > 1
    assert np.isfinite(fit.evaluate(table, y)).all()


def test_an_answer_from_unconverged_chains_says_so():
    with pytest.warns(ConvergenceWarning):
        fit = quick("network").fit(*mixed_table())
    with pytest.warns(ConvergenceWarning, match="This answer rests on chains"):
        fit.importance()


@pytest.mark.slow
def test_the_commands_give_the_same_answers(model, tmp_path):
    model.save(saved := tmp_path / "model.nc")
    X.assign(price=Y).to_csv(tmp_path / "t.csv", index=False)

    def asked(*arguments):
        result = run_cli(*arguments)
        assert result.returncode == 0, result.stderr
        (tmp_path / "out.csv").write_text(result.stdout)
        return pd.read_csv(tmp_path / "out.csv")

    found = asked("effects", saved, "area", "--from", "100", "--to", "200")
    pd.testing.assert_frame_equal(found, model.contrast("area", 100, 200), check_dtype=False)
    assert "'=lake" in set(asked("effects", saved, "view")["value"])
    found = asked("evaluate", saved, tmp_path / "t.csv").iloc[0]
    assert found.to_numpy() == pytest.approx(model.evaluate(X, Y).to_numpy())
