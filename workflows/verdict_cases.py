"""Simulated tables that are sound, or have one fault, and the finding that each should get."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

Table = tuple[pd.DataFrame, np.ndarray]
ROWS = 300


class Case(NamedTuple):
    simulate: Callable[[np.random.Generator], Table]
    code: str | None  # of the finding that it should get, or None if it is sound
    settings: dict[str, Any]  # any of the estimator's that make the fault


def _truth(X: pd.DataFrame) -> np.ndarray:
    return (np.sin(2.5 * X["a"]) + X["b"]).to_numpy()


def _inputs(rng: np.random.Generator, rows: int = ROWS) -> tuple[pd.DataFrame, np.ndarray]:
    """Return three inputs, and the true f at them."""
    X = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=list("abc"))
    return X, _truth(X)


def sound(rng: np.random.Generator) -> Table:
    X, f = _inputs(rng)
    return X, f + rng.normal(0, 0.3, ROWS)


def sound_and_noisy(rng: np.random.Generator) -> Table:
    X, _ = _inputs(rng, 100)
    return X, X["b"].to_numpy() + rng.normal(0, 1, 100)


def uneven(rng: np.random.Generator) -> Table:
    X, f = _inputs(rng)
    return X, f + rng.normal(0, 0.3 * np.exp(1.3 * X["c"]))


def outliers(rng: np.random.Generator) -> Table:
    X, f = _inputs(rng)
    is_outlier = rng.random(ROWS) < 0.05
    return X, f + rng.normal(0, np.where(is_outlier, 3, 0.3))


def counts(rng: np.random.Generator) -> Table:
    X, f = _inputs(rng)
    return X, rng.poisson(np.exp(f))


def prices(rng: np.random.Generator) -> Table:
    X, f = _inputs(rng)
    return X, np.exp(f + rng.normal(0, 0.5, ROWS))


def yes_or_no(rng: np.random.Generator) -> Table:
    X, f = _inputs(rng)
    return X, (f + rng.logistic(size=ROWS) > 0).astype(float)


def near_copies(rng: np.random.Generator) -> Table:
    X, y = sound(rng)
    return pd.concat([X, X.round(3)], ignore_index=True), np.r_[y, y.round(3)]


def copies(rng: np.random.Generator) -> Table:
    X, y = sound(rng)
    return pd.concat([X, X], ignore_index=True), np.r_[y, y]


def groups(rng: np.random.Generator) -> Table:
    X, y = sound(rng)
    group_size = 10
    group_effects = rng.normal(0, 0.5, ROWS // group_size)
    return X, y + group_effects.repeat(group_size)


def _subjects(rng: np.random.Generator, effect_sd: float) -> Table:
    """Five rows for each setting of a and c, in no order."""
    X, _ = _inputs(rng)
    subject = rng.permutation(ROWS) // 5
    X[["a", "c"]] = X[["a", "c"]].to_numpy()[subject]
    subject_effects = rng.normal(0, effect_sd, ROWS)
    return X, _truth(X) + subject_effects[subject] + rng.normal(0, 0.3, ROWS)


def shuffled_groups(rng: np.random.Generator) -> Table:
    return _subjects(rng, effect_sd=0.5)


def sound_replicates(rng: np.random.Generator) -> Table:
    return _subjects(rng, effect_sd=0)


def sound_factorial(rng: np.random.Generator) -> Table:
    X = pd.DataFrame(rng.choice([-1, -0.5, 0, 0.5, 1], (ROWS, 3)), columns=list("abc"))
    return X, _truth(X) + rng.normal(0, 0.3, ROWS)


def drift(rng: np.random.Generator) -> Table:
    X, y = sound(rng)
    return X, y + rng.normal(0, 0.1, ROWS).cumsum()


def leak(rng: np.random.Generator) -> Table:
    X, y = sound(rng)
    return X.assign(total=1.2 * y + rng.normal(0, 0.01, ROWS)), y


CASES = {
    "sound": Case(sound, None, {}),
    "sound and noisy": Case(sound_and_noisy, None, {}),
    "sound replicates": Case(sound_replicates, None, {}),
    "sound factorial": Case(sound_factorial, None, {}),
    "uneven noise": Case(uneven, "uneven_noise", {}),
    "outliers": Case(outliers, "wrong_family", {}),
    "counts": Case(counts, "wrong_family", {}),
    "prices": Case(prices, "outside_support", {}),
    "yes or no": Case(yes_or_no, "wrong_family", {}),
    "near copies": Case(near_copies, "dependent_rows", {}),
    "counted copies": Case(copies, "dependent_rows", {"repeats": "keep"}),
    "groups": Case(groups, "dependent_rows", {}),
    "shuffled groups": Case(shuffled_groups, "dependent_rows", {}),
    "drift": Case(drift, "dependent_rows", {}),
    "leak": Case(leak, "leaked_target", {}),
    "too stiff": Case(sound, "underfit", {"amplitude": 0.02}),
    "too little noise": Case(sound, "miscalibrated", {"noise": 0.15, "n_terms": 32}),
}
