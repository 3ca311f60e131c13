"""Do default networks converge on ordinary tables, cut to 1,000 rows? About 20 minutes.

Labels, counts and censored times get their family, and every other target the plain normal one.
To compare with another version, run this again with that one's checkout on PYTHONPATH.
"""

import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

from common import parser, remembered, standard_split, write_table
from family_scores import CASES, LABELS, Part, split
from sklearn.datasets import load_diabetes

import pystan_mix

NAMES = {name.split("/")[1]: name for name in CASES}  # without their R package, and with it
TABLES = ["diabetes", *NAMES, "wine", "concrete", "yacht", "energy"]
MOST_ROWS = 1000
DIABETES_ROWS = 353  # four fifths of the table


def estimator_for(table: str) -> Any:
    if table in NAMES:
        case = CASES[NAMES[table]]
        if case.family in LABELS:
            return pystan_mix.NetworkClassifier()
        if case.exposure or case.event:
            return pystan_mix.NetworkRegressor(family=case.family)
    return pystan_mix.NetworkRegressor()


def train_and_test(data: Path, table: str) -> tuple[Part, Part]:
    if table in NAMES:
        return split(NAMES[table], rows=MOST_ROWS, seed=0)
    if table == "diabetes":
        X, y = load_diabetes(return_X_y=True)
        train = Part(X[:DIABETES_ROWS], y[:DIABETES_ROWS], extras={})
        test = Part(X[DIABETES_ROWS:], y[DIABETES_ROWS:], extras={})
        return train, test
    X, y, X_test, y_test = standard_split(data, table)
    return Part(X[:MOST_ROWS], y[:MOST_ROWS], extras={}), Part(X_test, y_test, extras={})


def measure(data: Path, table: str) -> dict[str, Any]:
    model = estimator_for(table)
    train, test = train_and_test(data, table)
    began = time.perf_counter()
    model.set_params(random_state=0, progress=False).fit(train.X, train.y, **train.extras)
    seconds = time.perf_counter() - began
    diagnosis = model.diagnose()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.nc")
        model.save(path)
        megabytes_saved = path.stat().st_size / 1e6
    return {
        "K": model.n_neurons_,
        "seconds": seconds,
        "MB saved": megabytes_saved,
        "converged": diagnosis.converged,
        "worst R-hat": diagnosis.max_rhat,
        "least ESS": diagnosis.min_ess,
        "shortened": any("steps were made" in note for note in diagnosis.notes),
        "log-lik": model.log_predictive_density(test.X, test.y, **test.extras).mean(),
    }


def main() -> None:
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    lines = []
    for table in options.tables:
        key = f"convergence-{table}"
        line = {"table": table} | remembered(
            options.out, key, partial(measure, options.data, table)
        )
        print(line, flush=True)
        lines.append(line)
    write_table(options.out, "convergence", lines)


if __name__ == "__main__":
    main()
