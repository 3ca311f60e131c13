"""How often the verdict is right on simulated tables, and how often a contrast covers the truth.

It uses the closed-form GP, and takes about 6 minutes.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import parser, remembered, write_table
from verdict_cases import CASES

from pystan_mix import TruncatedGPRegressor

# In the case "sound": a column, its two values, and the true difference.
CONTRASTS = [("a", -0.5, 0.5, 2 * np.sin(1.25)), ("b", 0, 0.8, 0.8), ("c", -0.5, 0.5, 0.0)]


def one(case: str, seed: int) -> dict[str, Any]:
    make, code, settings = CASES[case]
    model = TruncatedGPRegressor(method="exact", random_state=seed, progress=False, **settings)
    found = model.fit(*make(np.random.default_rng(seed))).diagnose()
    good = found.verdict == "good"
    row = {"good": good, "right": code in [f.code for f in found.findings] if code else good}
    for column, first, second, truth in CONTRASTS * (case == "sound"):
        ends = model.contrast(column, first, second).iloc[0]
        row[f"covers {column}"] = bool(ends["lower"] <= truth <= ends["upper"])
    return row


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=40)
    given, rows = options.parse_args(), []
    warnings.simplefilter("ignore")
    for case in CASES:
        seeds = range(1, given.seeds + 1)  # the tests have seed 0
        each = [remembered(given.out, f"verdict-{case}-{s}", partial(one, case, s)) for s in seeds]
        rows.append({"case": case, **pd.DataFrame(each).mean()})
    write_table(given.out, "verdict_rates", rows)


if __name__ == "__main__":
    main()
