"""Choose which rows a check looks at."""

import numpy as np


def spread_rows(n_rows: int, most: int) -> np.ndarray:
    """Return up to `most` row numbers: a fixed random sample, since tables often have periods."""
    rng = np.random.default_rng(0)
    rows = rng.choice(n_rows, min(n_rows, most), replace=False)
    return np.sort(rows)
