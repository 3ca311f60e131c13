"""Each estimator with the shortest settings that still learn, and a table of mixed columns."""

import numpy as np
import pandas as pd

from pystan_mix import (
    NetworkClassifier,
    NetworkRegressor,
    OnlineNetworkRegressor,
    StackedClassifier,
    StackedRegressor,
    TruncatedGPClassifier,
    TruncatedGPRegressor,
)
from pystan_mix.estimators.trees import TreesClassifier, TreesRegressor

NAMES = ("network", "gp", "online", "stack")
CLASSIFIERS = ("network-classifier", "gp-classifier", "stack-classifier")


def quick(name, **changes):
    model = {
        "network": NetworkRegressor(
            2, sampler="direct", chains=2, warmup=40, draws=10, max_depth=5
        ),
        "network-classifier": NetworkClassifier(2, chains=1, warmup=40, draws=10, max_depth=5),
        "gp-classifier": TruncatedGPClassifier(8, length_scale=2.0, method="exact", draws=20),
        "gp": TruncatedGPRegressor(32, method="exact", draws=20),
        "online": OnlineNetworkRegressor(
            2, gain=2.0, noise=0.6, variation=3.0, particles=16, chains=2, draws=20, max_depth=5
        ),
    }
    members = [model["network"], ("smooth", model["gp"])]
    model["stack"] = StackedRegressor(members, draws=20)
    model["stack-classifier"] = StackedClassifier(["linear", model["gp-classifier"]], draws=20)
    return model[name].set_params(random_state=0, progress=False, **changes)


def mixed_table():
    """Return 40 rows without random numbers, so that they are the same in every release."""
    row = np.arange(40)
    X = pd.DataFrame(
        {
            "mg/L": np.where(row == 3, np.nan, np.sin(row) + 2),
            "état": np.array(["a/b", "<c>", "d"])[row % 3],
            "treated": row % 4 == 0,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(row * 7 % 40, "D"),
            "same": 1,
        }
    )
    return X, pd.Series(10 * np.sin(row) + 4 * (row % 3) + 3 * np.cos(row**2), name="y/kg")


SAVED_FAMILIES = (*CLASSIFIERS, "network-counts", "gp-censored")


# The first format that could hold each of these.
SAVED_SINCE = dict.fromkeys(("gp-panel", "network-successes", "stack-zeros", "gp-proportions"), 8)
SAVED_SINCE |= dict.fromkeys(("stack-trees", "stack-trees-classifier"), 9)


def family_fit(name):
    X, y = mixed_table()
    if name.startswith("stack-trees"):
        X, y = pd.concat([X, X.assign(treated=~X["treated"])]), np.r_[y, y + 3 * np.cos(y)]
        if name == "stack-trees":
            return quick("stack", estimators=["linear", TreesRegressor("extra")]).fit(X, y)
        return quick("stack-classifier", estimators=["linear", TreesClassifier()]).fit(X, y > 4)
    if name == "gp-panel":
        model = quick("gp", formula="f(`mg/L`) + treated + (1 + treated | état)")
        return model.fit(X, y, time="day")
    if name == "network-successes":
        model = quick("network", family="beta_binomial", zeros=True)
        return model.fit(X, y.clip(0).round(), trials=20 + X.index % 3, groups="état")
    if name == "stack-zeros":
        return quick("stack", estimators=["linear", "gp"], family="gamma").fit(X, y.clip(0))
    if name == "gp-proportions":
        return quick("gp", family="beta", noise="varying").fit(X, y.clip(0, 15) / 15)
    if name == "network-counts":
        model = quick("network", family="negative_binomial", prior="relevance")
        return model.fit(X, y.abs().round(), exposure=1 + X.index % 3)
    if name == "gp-censored":
        model = quick("gp", family="lognormal", noise="varying", covariance="mixed")
        return model.fit(X, np.exp(y.clip(upper=12) / 10), censored=y > 12)
    return quick(name).fit(X, np.where(y > 8, "high", np.where(y > 0, "fair", "low")))


def skewed_stack():
    """Return a weighted, stretched stack, of which only one member aims at the mean."""
    X, y = mixed_table()
    members = [quick("gp", family=name, covariance="linear") for name in ("lognormal", "normal")]
    model = quick("stack", estimators=members, spread=1.3)
    return model.fit(X, np.exp(y / 5 + np.cos(3 * y)), sample_weight=0.5 + X.index % 3)


def forecasts(model):
    X = mixed_table()[0]
    labels = hasattr(model, "classes_")
    return pd.DataFrame(model.predict_proba(X)) if labels else model.predict_frame(X)
