"""Linear terms have the coefficients of least squares, in the table's units and under R's names."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from pystan_mix import TruncatedGPClassifier
from tests.support import LIMIT
from tests.terms.models import regressor

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
N = 300
TABLE = pd.DataFrame(
    {
        "dose": RNG.normal(5000, 300, N),
        "age": RNG.uniform(20, 80, N),
        "arm": RNG.choice(["placebo", "old", "new"], N),
    }
)
DOSE = TABLE["dose"]
OLD = TABLE["arm"] == "old"
PLACEBO = TABLE["arm"] == "placebo"
Y = 700 + 0.02 * DOSE + 8 * OLD - 0.003 * DOSE * PLACEBO + 5 * np.log(TABLE["age"])
Y += RNG.normal(0, 4, N)


def assert_least_squares(formula, columns, table=TABLE):
    """The draws are independent, so a mean has the Monte Carlo error sd / √draws."""
    draws = 400
    lines = regressor(formula, draws=draws).fit(table, Y).coefficients()
    assert list(lines.index) == ["Intercept", *columns, "noise"]
    design = np.column_stack([np.ones(N), *columns.values()]).astype(float)
    best, squares, *_ = np.linalg.lstsq(design, Y)
    variance = squares[0] / (N - len(best))
    errors = np.sqrt(variance) * np.linalg.norm(np.linalg.pinv(design), axis=1)
    slopes = lines[:-1]
    assert np.abs((slopes["mean"] - best) / errors).max() < LIMIT / np.sqrt(draws)
    assert slopes["sd"].to_numpy() == pytest.approx(errors, rel=LIMIT / np.sqrt(2 * draws))
    assert lines.loc["noise", "mean"] == pytest.approx(np.sqrt(variance), rel=0.01)


def test_the_example_of_the_manual():
    columns = {
        "dose": DOSE,
        "arm[old]": OLD,
        "arm[placebo]": PLACEBO,
        "log(age)": np.log(TABLE["age"]),
        "dose:arm[old]": DOSE * OLD,
        "dose:arm[placebo]": DOSE * PLACEBO,
    }
    assert_least_squares("dose + arm + dose:arm + log(age)", columns)


def test_a_nested_slope_is_one_for_each_level():
    columns = {"arm[old]": OLD, "arm[placebo]": PLACEBO}
    for level in ("new", "old", "placebo"):
        columns[f"arm[{level}]:dose"] = DOSE * (TABLE["arm"] == level)
    assert_least_squares("arm / dose", columns)


def test_powers_are_arithmetic():
    assert_least_squares("age + I(age^2)", {"age": TABLE["age"], "I(age**2)": TABLE["age"] ** 2})


def test_a_pandas_categorys_first_level_is_the_reference():
    table = TABLE.assign(arm=pd.Categorical(TABLE["arm"], ["placebo", "old", "new"]))
    assert_least_squares("arm", {"arm[old]": OLD, "arm[new]": TABLE["arm"] == "new"}, table)


def test_the_levels_of_a_factor_are_in_the_order_of_their_numbers():
    table = pd.DataFrame({"cylinders": np.select([OLD, PLACEBO], [8, 12], 4)})
    assert_least_squares(
        "factor(cylinders)", {"cylinders[8]": OLD, "cylinders[12]": PLACEBO}, table
    )


def test_a_gap_takes_the_median_and_an_indicator():
    is_gap = np.arange(N) % 10 == 0
    dose = DOSE.mask(is_gap)
    columns = {"dose": dose.fillna(dose.median()), "dose is missing": is_gap}
    assert_least_squares("dose", columns, TABLE.assign(dose=dose))


def assert_near_maximum_likelihood(model, classical, y):
    """With 300 rows a posterior mean is a small part of an sd from the maximum."""
    lines = model.fit(TABLE, y).coefficients()
    classical.set_params(solver="newton-cholesky").fit(np.c_[TABLE["age"], OLD, PLACEBO], y)
    best = np.r_[classical.intercept_, classical.coef_.ravel()]
    assert list(lines.index) == ["Intercept", "age", "arm[old]", "arm[placebo]"]
    assert np.abs((lines["mean"] - best) / lines["sd"]).max() < 0.2


def test_those_of_counts_are_log_rates():
    y = np.random.default_rng(1).poisson(np.exp(0.02 * TABLE["age"] + 0.5 * OLD))
    model = regressor("age + arm", family="poisson")
    assert_near_maximum_likelihood(model, PoissonRegressor(alpha=0), y)


def test_those_of_labels_are_log_odds():
    y = np.random.default_rng(2).logistic(0.03 * TABLE["age"] + OLD) > 2
    model = TruncatedGPClassifier(method="exact", formula="age + arm", random_state=0, n_jobs=1)
    assert_near_maximum_likelihood(model, LogisticRegression(C=1e12), y)
