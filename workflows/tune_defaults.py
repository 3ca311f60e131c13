"""Choose the network's defaults on validation rows. About 15 minutes on two cores.

No test row is read: each fit takes rows from the front of a standard split's training set, and is
scored on rows from its back. Fits have a fixed, small budget, so a wider network gets fewer draws.

  widths   n_neurons, on 40 rows, on 200 and on 85% of the training set
  priors   the medians and the spread of the priors, on 40 rows, where they matter most
  gain     the ceiling on the gain, and whether repeated rows count
"""

import warnings
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import TABLES, parser, remembered, score, standard_split, write_table

from pystan_mix import NetworkRegressor

Choices = dict[str, dict[str, Any]]  # the estimator's settings, under the name of each choice

MOST_SCORED = 1000
PRIORS: Choices = {
    "1, 1, 0.5": {"prior_medians": (1, 1, 0.5)},
    "3, 3, 0.5": {"prior_medians": (3, 3, 0.5)},
    "3, 10, 0.5": {"prior_medians": (3, 10, 0.5)},
    "10, 3, 0.5": {"prior_medians": (10, 3, 0.5)},
    "3, 3, 0.1": {"prior_medians": (3, 3, 0.1)},
    "3, 3, 0.5; log-sd 0.75": {"prior_medians": (3, 3, 0.5), "prior_log_sd": 0.75},
}
GAINS: Choices = {
    "no ceiling, repeats kept": {"gain_ceiling": None, "repeats": "keep"},
    "repeats kept": {"repeats": "keep"},
    "no ceiling": {"gain_ceiling": None},
    "default": {},
}
# The widths to try on so many rows, where None is 85% of the training set.
WIDTHS = {40: (8, 16, 32, 64), 200: (16, 32, 64, 128), None: (32, 64, 128, 256)}


def measure(
    data: Path, table: str, split: int, rows: int | None, settings: dict[str, Any]
) -> dict[str, Any]:
    X, y, _, _ = standard_split(data, table, split)
    if rows is None:
        rows = round(0.85 * len(y))
    scored = slice(max(rows, len(y) - MOST_SCORED), None)
    effort = float(np.clip(rows / 7000, 0.02, 0.25))
    model = NetworkRegressor(sampler="direct", effort=effort, random_state=split, progress=False)
    model.set_params(**settings).fit(X[:rows], y[:rows])
    gain = float(model.datatree_["posterior"]["gain"].median())
    return score(model, X[scored], y[scored]) | {"gain": gain}


def compare(
    options: Any, part: str, tables: list[str], choices: Choices, *, rows: int | None, splits: int
) -> pd.DataFrame:
    """Return a line for each table and choice, averaged over the splits."""
    lines = []
    for table, choice, split in product(tables, choices, range(splits)):
        key = f"tune-{part}-{table}-{rows}-{choice}-{split}"
        task = partial(measure, options.data, table, split, rows, choices[choice])
        result = remembered(options.out, key, task)
        lines.append({"rows": rows or "85%", "table": table, "choice": choice} | result)
    return pd.DataFrame(lines).groupby(["rows", "table", "choice"], sort=False).mean().reset_index()


def side_by_side(results: pd.DataFrame) -> list[dict[str, Any]]:
    """Return each choice's log-likelihood on every table, and their mean."""
    wide = results.pivot_table("log-lik", index=["rows", "choice"], columns="table", sort=False)
    return wide.assign(mean=wide.mean(axis=1)).reset_index().to_dict("records")


def gain_lines(options: Any) -> list[dict[str, Any]]:
    wide = {name: settings | {"n_neurons": 128} for name, settings in GAINS.items()}
    ceilings = {name: wide[name] for name in ("no ceiling", "default")}
    results = [
        compare(options, "gain", ["wine"], wide, rows=None, splits=1),
        compare(options, "gain", ["concrete"], ceilings, rows=None, splits=3),
        compare(options, "gain", ["power"], ceilings, rows=None, splits=1),
    ]
    return pd.concat(results).to_dict("records")


def prior_lines(options: Any) -> list[dict[str, Any]]:
    narrow = {name: settings | {"n_neurons": 16} for name, settings in PRIORS.items()}
    return side_by_side(compare(options, "priors", TABLES, narrow, rows=40, splits=2))


def width_lines(options: Any) -> list[dict[str, Any]]:
    results = []
    for rows, widths in WIDTHS.items():
        choices = {str(width): {"n_neurons": width} for width in widths}
        results.append(compare(options, "widths", TABLES, choices, rows=rows, splits=1))
    return side_by_side(pd.concat(results))


def main() -> None:
    parts = ["widths", "priors", "gain"]
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    if "gain" in options.only:
        write_table(options.out, "tune_gain", gain_lines(options))
    if "priors" in options.only:
        write_table(options.out, "tune_priors", prior_lines(options))
    if "widths" in options.only:
        write_table(options.out, "tune_widths", width_lines(options))


if __name__ == "__main__":
    main()
