"""Correlated errors at new times are those of conditioning a dense normal law."""

import numpy as np
import pandas as pd
import pytest

from pystan_mix.core.term import TermDraws
from tests.support import LIMIT
from tests.terms.models import regressor, stated

TABLE = pd.DataFrame({"time": [0, 1, 2, 3, 6, 7, 2, 3, 4, 9, 9], "unit": list("aaaaaabbbbb")})
STATES = TABLE.drop_duplicates()
NEW = {
    "a training time": (3, "a"),
    "between two": (4, "a"),
    "half a step on": (2.5, "b"),
    "a time of the other series": (7, "b"),
    "after the last": (10, "a"),
    "after the last of all": (12, "b"),
    "before the first": (0, "b"),
    "before the first of all": (-2, "a"),
    "a new series": (3, "c"),
}
VALUES = np.array([[0.5, 3.0], [2.0, 0.7]])  # two draws of the innovations' sd and the memory


def covariance(first, second, innovation_sd, memory):
    lags = np.abs(np.subtract.outer(first["time"].to_numpy(), second["time"].to_numpy()))
    same = np.equal.outer(first["unit"].to_numpy(), second["unit"].to_numpy())
    correlation = np.exp(-1 / memory)
    return innovation_sd**2 / (1 - correlation**2) * correlation**lags * same


@pytest.mark.parametrize("where", NEW)
def test_a_new_row_has_the_conditional_mean_and_variance(where):
    found = stated("ar(time, by=unit)", TABLE)
    term = found.term("autoregression")
    new = pd.DataFrame([NEW[where]], columns=["time", "unit"])
    rows = found.at(new)
    states = np.random.default_rng(0).normal(size=(2, len(STATES)))
    columns = term.columns(rows)
    unseen = term.unseen_moments(term.unseen_at(rows, columns), TermDraws(states, VALUES))
    means = states @ columns.T + unseen.mean
    variances = np.broadcast_to(unseen.variance, means.shape)

    for draw, values in enumerate(VALUES):
        cross = covariance(new, STATES, *values)
        weights = cross @ np.linalg.inv(covariance(STATES, STATES, *values))
        left = covariance(new, new, *values) - weights @ cross.T
        assert means[draw] == pytest.approx(weights @ states[draw], abs=1e-10)
        assert variances[draw] == pytest.approx(left[0], abs=1e-10)


def test_the_table_has_the_sd_and_correlation_of_a_long_series():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"time": 7 * np.arange(300), "unit": "a"})
    y = rng.multivariate_normal(np.zeros(300), covariance(table, table, 3.0, 28), method="cholesky")
    lines = regressor("ar(time)", draws=64).fit(table[["time"]], y).coefficients()
    truths = {"sd(ar(time))": 3 / np.sqrt(1 - np.exp(-2 / 28)), "cor(ar(time))": np.exp(-7 / 28)}
    for name, truth in truths.items():
        assert lines.loc[name, "mean"] == pytest.approx(truth, abs=LIMIT * lines.loc[name, "sd"])
        assert lines.loc[name, "sd"] < truth / 4
