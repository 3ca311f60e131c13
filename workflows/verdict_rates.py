"""How often the verdict is right on simulated tables, and how often a contrast covers the truth.

It takes about 6 minutes with the closed-form GP. For the other models, ask for a few seeds.
"""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import parser, remembered, write_table
from verdict_cases import CASES

from pystan_mix import NetworkRegressor, StackedRegressor, TruncatedGPRegressor


class Contrast(NamedTuple):
    """The true difference in y between two values of a column, in the case "sound"."""

    column: str
    first: float
    second: float
    truth: float


CONTRASTS = [
    Contrast("a", -0.5, 0.5, truth=2 * np.sin(1.25)),
    Contrast("b", 0, 0.8, truth=0.8),
    Contrast("c", -0.5, 0.5, truth=0.0),
]
MODELS: dict[str, Any] = {
    "gp": partial(TruncatedGPRegressor, method="exact"),
    "network": NetworkRegressor,
    "stack": StackedRegressor,
}


def one_run(model_name: str, case_name: str, seed: int) -> dict[str, Any]:
    case = CASES[case_name]
    model = MODELS[model_name](random_state=seed, progress=False, **case.settings)
    X, y = case.simulate(np.random.default_rng(seed))
    diagnosis = model.fit(X, y).diagnose()
    is_good = diagnosis.verdict == "good"
    codes = [finding.code for finding in diagnosis.findings]
    is_right = is_good if case.code is None else case.code in codes
    result = {"good": is_good, "right": is_right, "codes": codes}
    if case_name == "sound":
        for column, first, second, truth in CONTRASTS:
            interval = model.contrast(column, first, second).iloc[0]
            result[f"covers {column}"] = bool(interval["lower"] <= truth <= interval["upper"])
    return result


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=40)
    arguments.add_argument("--model", choices=MODELS, default="gp")
    arguments.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    lines = []
    for case in options.cases:
        results = []
        for seed in range(1, options.seeds + 1):  # the tests have seed 0
            key = f"verdict-{options.model}-{case}-{seed}"
            measure = partial(one_run, options.model, case, seed)
            results.append(remembered(options.out, key, measure))
        runs = pd.DataFrame(results)
        code_counts = runs.pop("codes").explode().value_counts().to_dict()
        lines.append({"case": case, **runs.mean(), "findings": code_counts})
    write_table(options.out, f"verdict_rates_{options.model}", lines)


if __name__ == "__main__":
    main()
