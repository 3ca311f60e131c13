"""Simulated studies of a treatment t, which is 0 or 1, whose average effect is known.

Every table also has a column that is of no use, and a classical estimator that is right for it.
"""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import integrate, stats
from scipy.special import expit

ROWS = 300
HORIZON = 1.5  # of the censored design


class Study(NamedTuple):
    """`effects` is each row's true gain in the mean of y from the treatment."""

    table: pd.DataFrame
    y: np.ndarray
    effects: Any
    # The columns for which least squares must adjust, beside t, to be right.
    adjusted: Any
    extras: Mapping[str, Any] = MappingProxyType({})  # the other arguments of `fit`


Design = Callable[[np.random.Generator], Study]


def _table(rng: np.random.Generator, n_inputs: int = 1) -> pd.DataFrame:
    """Return a randomised t, normal inputs x1, x2 and so on, and the useless column."""
    names = [f"x{number}" for number in range(1, n_inputs + 1)]
    table = pd.DataFrame(rng.normal(size=(ROWS, n_inputs + 1)), columns=[*names, "useless"])
    return table.assign(t=rng.integers(0, 2, ROWS))


def _noise(rng: np.random.Generator) -> np.ndarray:
    return rng.normal(size=ROWS)


def randomised(rng: np.random.Generator) -> Study:
    table = _table(rng, 2)
    outlook = table["x1"] + 0.5 * table["x2"]
    return Study(table, outlook + 0.5 * table["t"] + _noise(rng), 0.5, table[["x1", "x2"]])


def confounded(rng: np.random.Generator) -> Study:
    """Those who would do well are treated more often, and the outlook is curved."""
    table = _table(rng, 3)
    parts = np.c_[np.sin(2 * table["x1"]), np.abs(table["x2"]), table["x1"] * table["x3"]]
    outlook = parts @ [1, 1.2, 0.5] - 1
    table["t"] = 1 * (rng.random(ROWS) < expit(outlook))
    return Study(table, outlook + 0.5 * table["t"] + _noise(rng), 0.5, parts)


def poor_overlap(rng: np.random.Generator) -> Study:
    table = _table(rng, 2)
    table["t"] = 1 * (rng.random(ROWS) < expit(4 * table["x1"]))
    parts = np.c_[np.tanh(table["x1"]), table["x2"]]
    return Study(table, parts @ [2, 0.5] + 0.5 * table["t"] + _noise(rng), 0.5, parts)


def small_among_strong(rng: np.random.Generator) -> Study:
    table = _table(rng, 12)
    inputs = table.filter(like="x")
    return Study(table, inputs.sum(axis=1) + 0.2 * table["t"] + _noise(rng), 0.2, inputs)


def varying_effect(rng: np.random.Generator) -> Study:
    table = _table(rng, 2)
    effects = 0.5 + 0.8 * table["x1"]
    y = table["x1"] + table["x2"] + effects * table["t"] + _noise(rng)
    product = (table["x1"] - table["x1"].mean()) * table["t"]
    return Study(table, y, effects, np.c_[table[["x1", "x2"]], product])


def gain_in_a_tail(rng: np.random.Generator) -> Study:
    """One treated row in ten gains 10."""
    table = _table(rng)
    gains = 10 * table["t"] * (rng.random(ROWS) < 0.1)
    return Study(table, 10 + table["x1"] + _noise(rng) + gains, 1.0, table["x1"])


def _costs(table: pd.DataFrame, errors: np.ndarray) -> Study:
    """Take errors with a mean of 1. The treatment raises the mean by half."""
    untreated = 1000 * np.exp(0.3 * table["x1"])
    return Study(table, untreated * (1 + 0.5 * table["t"]) * errors, 0.5 * untreated, untreated)


def skewed_costs(rng: np.random.Generator) -> Study:
    """They are log-normal, and the treated vary more, so the medians hardly differ."""
    table = _table(rng)
    sd = 0.7 + 0.4 * table["t"]
    return _costs(table, np.exp(sd * _noise(rng) - sd**2 / 2))


def costs_with_zeros(rng: np.random.Generator) -> Study:
    return _costs(_table(rng), (rng.random(ROWS) < 0.4) * rng.exponential(2.5, ROWS))


def rare_event(rng: np.random.Generator) -> Study:
    table = _table(rng)
    untreated = 0.7 * table["x1"] - 3
    y = rng.random(ROWS) < expit(untreated + 0.8 * table["t"])
    return Study(table, y, expit(untreated + 0.8) - expit(untreated), expit(untreated))


def censored_times(rng: np.random.Generator) -> Study:
    """The effect is on the restricted mean. Least squares takes the jackknife's pseudo-values."""
    table = _table(rng)

    def law_of(t: Any) -> Any:
        return stats.weibull_min(1.3, scale=np.exp(0.4 * t + 0.5 * table["x1"]))

    life = law_of(table["t"]).rvs(random_state=rng)
    leaving = np.minimum(rng.exponential(4, ROWS), HORIZON)
    effects, _ = integrate.quad_vec(
        lambda time: law_of(1).sf(time) - law_of(0).sf(time), 0, HORIZON
    )
    return Study(table, np.minimum(life, leaving), effects, table["x1"], {"event": life <= leaving})


def clusters(rng: np.random.Generator) -> Study:
    """Half of 20 clinics are treated."""
    table = _table(rng)
    clinic = np.arange(ROWS) % 20
    table["t"] = clinic % 2
    y = table["x1"] + 0.5 * table["t"] + rng.normal(0, 0.5, 20)[clinic] + _noise(rng)
    return Study(table, y, 0.5, table["x1"], {"groups": clinic})


def sampling_weights(rng: np.random.Generator) -> Study:
    """A third of the rows stand for five times as many people, and gain more, and vary more."""
    table = _table(rng)
    is_scarce = rng.random(ROWS) < 1 / 3
    effects = np.where(is_scarce, 1.0, 0.0)
    y = table["x1"] + effects * table["t"] + np.where(is_scarce, 1.5, 0.7) * _noise(rng)
    weights = np.where(is_scarce, 502.5, 100.5)
    return Study(table, y, effects, table["x1"], {"sample_weight": weights})


def missing_inputs(rng: np.random.Generator) -> Study:
    """A strong input is missing in a quarter of the rows, and more often where another is high."""
    table = _table(rng, 2)
    y = 1.5 * table["x1"] + table["x2"] + 0.5 * table["t"] + _noise(rng)
    is_missing = rng.random(ROWS) < expit(table["x2"] - 1.3)
    table.loc[is_missing, "x1"] = np.nan
    return Study(table, y, 0.5, np.c_[table["x1"].fillna(0), table["x2"], is_missing])


def thresholds(rng: np.random.Generator) -> Study:
    """The outlook follows rules, so that trees predict best, and would shrink the small effect."""
    table = _table(rng, 3)
    parts = np.c_[table["x1"] > 0, (table["x2"] > 0.3) & (table["x3"] < 0.5)].astype(float)
    return Study(table, parts @ [4, 4] + 0.4 * table["t"] + _noise(rng), 0.4, parts)


DESIGNS: dict[str, Design] = {
    design.__name__: design
    for design in (
        randomised,
        confounded,
        poor_overlap,
        small_among_strong,
        varying_effect,
        gain_in_a_tail,
        skewed_costs,
        costs_with_zeros,
        rare_event,
        censored_times,
        clusters,
        sampling_weights,
        missing_inputs,
        thresholds,
    )
}
