"""How often the verdict is right on simulated tables, and how often a contrast covers the truth.

It takes about 6 minutes with the closed-form GP. For the other models, ask for a few seeds.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import parser, remembered, write_table
from verdict_cases import CASES

from pystan_mix import NetworkRegressor, StackedRegressor, TruncatedGPRegressor

# In the case "sound": a column, its two values, and the true difference.
CONTRASTS = [("a", -0.5, 0.5, 2 * np.sin(1.25)), ("b", 0, 0.8, 0.8), ("c", -0.5, 0.5, 0.0)]
MODELS = {
    "gp": partial(TruncatedGPRegressor, method="exact"),
    "network": NetworkRegressor,
    "stack": StackedRegressor,
}


def one(name: str, case: str, seed: int) -> dict[str, Any]:
    make, code, settings = CASES[case]
    model = MODELS[name](random_state=seed, progress=False, **settings)
    found = model.fit(*make(np.random.default_rng(seed))).diagnose()
    good, codes = found.verdict == "good", [each.code for each in found.findings]
    row = {"good": good, "right": code in codes if code else good, "codes": codes}
    for column, first, second, truth in CONTRASTS * (case == "sound"):
        ends = model.contrast(column, first, second).iloc[0]
        row[f"covers {column}"] = bool(ends["lower"] <= truth <= ends["upper"])
    return row


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=40)
    options.add_argument("--model", choices=MODELS, default="gp")
    options.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    given, rows = options.parse_args(), []
    warnings.simplefilter("ignore")
    for case in given.cases:
        key, measure = f"verdict-{given.model}-{case}", partial(one, given.model, case)
        seeds = range(1, given.seeds + 1)  # the tests have seed 0
        each = pd.DataFrame(
            [remembered(given.out, f"{key}-{s}", partial(measure, s)) for s in seeds]
        )
        codes = each.pop("codes").explode().value_counts().to_dict()
        rows.append({"case": case, **each.mean(), "findings": codes})
    write_table(given.out, f"verdict_rates_{given.model}", rows)


if __name__ == "__main__":
    main()
