"""Group effects against the analysis of variance of balanced designs, and rows of new groups."""

import numpy as np
import pandas as pd
import pytest

from pystan_mix import load
from tests.support import LIMIT
from tests.terms.models import regressor

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
N_SUBJECTS = 60
DAYS = np.arange(8.0)
TABLE = pd.DataFrame(
    {"day": np.tile(DAYS, N_SUBJECTS), "subject": 300 + np.arange(N_SUBJECTS).repeat(len(DAYS))}
)
LINES = RNG.multivariate_normal([250, 10], [[40**2, 120], [120, 6**2]], N_SUBJECTS)
DESIGN = np.c_[np.ones(len(DAYS)), DAYS]
Y = RNG.normal(LINES @ DESIGN.T, 15)  # (subject, day)

# In a balanced design, REML's estimates follow from each subject's own least squares.
OWN, _SQUARES, *_ = np.linalg.lstsq(DESIGN, Y.T)
NOISE_VARIANCE = _SQUARES.mean() / (len(DAYS) - 2)
WITHIN = NOISE_VARIANCE * np.linalg.inv(DESIGN.T @ DESIGN)
BETWEEN = np.cov(OWN) - WITHIN


def assert_near_classical(lines, estimates):
    """A posterior mean differs from REML's by its prior and its skew: under half an sd here."""
    for name, estimate in estimates.items():
        mean, sd = lines.loc[name, ["mean", "sd"]]
        assert mean == pytest.approx(estimate, abs=sd / 2), name
        assert sd < abs(estimate) / 2, name


@pytest.fixture(scope="module")
def model():
    return regressor("day + (1 + day | subject)").fit(TABLE, Y.ravel())


def test_the_coefficients_are_those_of_the_analysis_of_variance(model):
    lines = model.coefficients()
    sds = np.sqrt(BETWEEN.diagonal())
    estimates = {
        "Intercept": OWN[0].mean(),
        "day": OWN[1].mean(),
        "sd(subject)": sds[0],
        "sd(day | subject)": sds[1],
        "cor(Intercept, day | subject)": BETWEEN[0, 1] / sds.prod(),
        "noise": np.sqrt(NOISE_VARIANCE),
    }
    assert list(lines.index) == list(estimates)
    assert list(lines.columns) == ["mean", "sd", "lower", "upper"]
    assert_near_classical(lines, estimates)
    errors = OWN.std(axis=1, ddof=1) / np.sqrt(N_SUBJECTS)
    assert lines["sd"].to_numpy()[:2] == pytest.approx(errors, rel=LIMIT / np.sqrt(2 * 1000))


def test_the_groups_effects_are_the_best_linear_predictions(model):
    effects = model.group_effects("subject")
    best = BETWEEN @ np.linalg.solve(BETWEEN + WITHIN, OWN - OWN.mean(axis=1, keepdims=True))
    assert list(effects.index[:3]) == [(300, "Intercept"), (300, "day"), (301, "Intercept")]
    assert list(effects.columns) == ["mean", "sd", "lower", "upper"]
    assert np.abs((effects["mean"] - best.T.ravel()) / effects["sd"]).max() < 0.5


def test_a_slopes_sd_is_in_the_tables_units_wherever_its_variable_starts():
    table = TABLE.assign(day=20 + TABLE["day"] / 10)
    lines = regressor("day + (1 + day | subject)", draws=64).fit(table, Y.ravel()).coefficients()
    change = np.array([[1, -200], [0, 10]])
    sds = np.sqrt((change @ BETWEEN @ change.T).diagonal())
    assert_near_classical(lines, {"sd(subject)": sds[0], "sd(day | subject)": sds[1]})


def test_a_new_group_has_the_populations_mean_and_spread(model):
    new = model.predict_frame(pd.DataFrame({"day": DAYS, "subject": 1}))
    of_lines = BETWEEN + np.cov(OWN) / N_SUBJECTS
    sds = np.sqrt((DESIGN @ of_lines @ DESIGN.T).diagonal() + NOISE_VARIANCE)
    assert new["mean"].to_numpy() == pytest.approx(DESIGN @ OWN.mean(axis=1), rel=0.002)
    # That is half the sd of an sd that rests on 60 groups.
    assert new["sd"].to_numpy() == pytest.approx(sds, rel=0.5 / np.sqrt(2 * N_SUBJECTS))
    assert np.allclose(model.predict_frame(pd.DataFrame({"day": DAYS})), new)
    known = model.predict_frame(pd.DataFrame({"day": DAYS, "subject": 300}))
    assert (known["sd"] < new["sd"] / 2).all()


def test_the_rows_of_a_new_group_share_its_draw_and_other_groups_do_not(model):
    rows = pd.DataFrame({"day": [0, 1, 2, 0], "subject": [1, 1, 1, 2]})
    first, second, third, other = model.predict_draws(rows)[0].T
    assert third - second == pytest.approx(second - first)
    assert abs(np.corrcoef(first, other)[0, 1]) < 1 / N_SUBJECTS + LIMIT / np.sqrt(len(first))
    assert first.std() == pytest.approx(np.sqrt(BETWEEN[0, 0]), rel=LIMIT / np.sqrt(len(first)))


@pytest.fixture(scope="module")
def with_every_term():
    table = TABLE[:96].assign(dose=np.random.default_rng(1).uniform(size=96), x=np.arange(96) % 5)
    formula = "s(x) + increasing(dose) + season(day, 4) + ar(day, by=subject) + (1 + x | subject)"
    return regressor(formula, draws=16).fit(table, Y.ravel()[:96])


MIXED = pd.DataFrame(
    {"day": [1, 9, 2.5, 3], "subject": [301, 301, 7, 8], "dose": [0, 0.5, 1, 2], "x": [1, 9, 2, -3]}
)


def test_no_rows_answer_depends_on_the_other_rows(with_every_term):
    draws = with_every_term.predict_draws(MIXED)
    frame = with_every_term.predict_frame(MIXED)
    for row in range(len(MIXED)):
        alone = MIXED[row : row + 1]
        assert np.allclose(with_every_term.predict_draws(alone)[..., 0], draws[..., row])
        assert np.allclose(with_every_term.predict_frame(alone), frame[row : row + 1])


def test_every_term_is_saved(with_every_term, tmp_path):
    with_every_term.save(tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    assert loaded.formula_ == with_every_term.formula_
    assert np.array_equal(loaded.predict_draws(MIXED), with_every_term.predict_draws(MIXED))
    assert loaded.coefficients().equals(with_every_term.coefficients())
    assert loaded.group_effects("subject").equals(with_every_term.group_effects("subject"))


def layout(shape):
    """Return the labels of the first two axes for each cell of an array."""
    a, b, *_ = np.indices(shape)
    return pd.DataFrame({"a": a.ravel(), "b": b.ravel()})


def test_crossed_groups_have_the_two_way_components():
    rng = np.random.default_rng(2)
    y = rng.normal(0, 3, (25, 1)) + rng.normal(0, 1.5, 20) + rng.normal(0, 1, (25, 20))
    lines = regressor("(1 | a) + (1 | b)", draws=256).fit(layout(y.shape), y.ravel()).coefficients()
    left = y - y.mean(axis=0) - y.mean(axis=1, keepdims=True) + y.mean()
    noise = np.square(left).sum() / (24 * 19)
    variances = {
        "sd(a)": y.mean(axis=1).var(ddof=1) - noise / 20,
        "sd(b)": y.mean(axis=0).var(ddof=1) - noise / 25,
        "noise": noise,
    }
    assert_near_classical(lines, {name: np.sqrt(value) for name, value in variances.items()})


def test_nested_groups_have_the_hierarchical_components():
    rng = np.random.default_rng(3)
    y = rng.normal(0, 3, (25, 1, 1)) + rng.normal(0, 1.5, (25, 4, 1)) + rng.normal(0, 1, (25, 4, 3))
    model = regressor("(1 | a/b)", draws=256).fit(layout(y.shape), y.ravel())
    noise = y.var(axis=2, ddof=1).mean()
    of_cells = y.mean(axis=2).var(axis=1, ddof=1).mean()
    variances = {
        "sd(a)": y.mean(axis=(1, 2)).var(ddof=1) - of_cells / 4,
        "sd(a:b)": of_cells - noise / 3,
        "noise": noise,
    }
    lines = model.coefficients()
    assert_near_classical(lines, {name: np.sqrt(value) for name, value in variances.items()})
    assert len(model.group_effects("a:b")) == 100
    rows = pd.DataFrame({"a": [0, 0, 99], "b": [0, 99, 0]})
    _, (both_known, new_b, new_a) = model.predict(rows, return_std=True)
    assert 1.2 * both_known < new_b < new_a / 1.2
