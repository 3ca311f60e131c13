"""Simulated tables that are sound, or have one fault, and the finding that each should get."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Table = tuple[pd.DataFrame, np.ndarray]
ROWS = 300


def _inputs(rng: np.random.Generator, rows: int = ROWS) -> tuple[pd.DataFrame, np.ndarray]:
    X = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=list("abc"))
    return X, (np.sin(2.5 * X["a"]) + X["b"]).to_numpy()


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
    return X, f + rng.normal(0, np.where(rng.random(ROWS) < 0.05, 3, 0.3))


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
    return X, y + rng.normal(0, 0.5, ROWS // 10).repeat(10)


def _subjects(rng: np.random.Generator, effect: float) -> Table:
    """Five rows for each setting of a and c, in no order."""
    X, _ = _inputs(rng)
    subject = rng.permutation(ROWS) // 5
    X[["a", "c"]] = X[["a", "c"]].to_numpy()[subject]
    f = (np.sin(2.5 * X["a"]) + X["b"]).to_numpy()
    return X, f + rng.normal(0, effect, ROWS)[subject] + rng.normal(0, 0.3, ROWS)


def shuffled_groups(rng: np.random.Generator) -> Table:
    return _subjects(rng, 0.5)


def sound_replicates(rng: np.random.Generator) -> Table:
    return _subjects(rng, 0)


def sound_factorial(rng: np.random.Generator) -> Table:
    X = pd.DataFrame(rng.choice([-1, -0.5, 0, 0.5, 1], (ROWS, 3)), columns=list("abc"))
    return X, (np.sin(2.5 * X["a"]) + X["b"]).to_numpy() + rng.normal(0, 0.3, ROWS)


def drift(rng: np.random.Generator) -> Table:
    X, y = sound(rng)
    return X, y + rng.normal(0, 0.1, ROWS).cumsum()


def leak(rng: np.random.Generator) -> Table:
    X, y = sound(rng)
    return X.assign(total=1.2 * y + rng.normal(0, 0.01, ROWS)), y


# The case, the code that it should get, and any settings that make the fault.
CASES: dict[str, tuple[Callable[[np.random.Generator], Table], str | None, dict]] = {
    "sound": (sound, None, {}),
    "sound and noisy": (sound_and_noisy, None, {}),
    "sound replicates": (sound_replicates, None, {}),
    "sound factorial": (sound_factorial, None, {}),
    "uneven noise": (uneven, "uneven_noise", {}),
    "outliers": (outliers, "wrong_family", {}),
    "counts": (counts, "wrong_family", {}),
    "prices": (prices, "wrong_family", {}),
    "yes or no": (yes_or_no, "wrong_family", {}),
    "near copies": (near_copies, "dependent_rows", {}),
    "counted copies": (copies, "dependent_rows", {"repeats": "keep"}),
    "groups": (groups, "dependent_rows", {}),
    "shuffled groups": (shuffled_groups, "dependent_rows", {}),
    "drift": (drift, "dependent_rows", {}),
    "leak": (leak, "leaked_target", {}),
    "too stiff": (sound, "underfit", {"amplitude": 0.02}),
    "too little noise": (sound, "miscalibrated", {"noise": 0.15, "n_terms": 32}),
}
