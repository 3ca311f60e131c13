"""A small table with a value of each kind for its rows, and the quickest model of it."""

import numpy as np
import pandas as pd

from pystan_mix import TruncatedGPRegressor

QUIET = {"random_state": 0, "progress": False, "n_jobs": 1}
ROWS = 80
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": RNG.uniform(0, 1, ROWS),
        "years": RNG.uniform(2, 30, ROWS),
        "w": RNG.uniform(0.5, 2, ROWS),
        "clinic": np.arange(ROWS) % 10,
    }
)
X = TABLE[["x"]]
CLAIMS = RNG.poisson(TABLE["years"] * np.exp(TABLE["x"]))
LIFE = np.exp(2 + TABLE["x"] + 0.3 * RNG.normal(size=ROWS))
TIMES, DIED = np.minimum(LIFE, TABLE["years"]), TABLE["years"] >= LIFE


def line(**changes):
    model = TruncatedGPRegressor(method="exact", covariance="linear", draws=200, **QUIET)
    return model.set_params(**changes)
