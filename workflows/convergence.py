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
from family_scores import CASES, LABELS, split
from sklearn.datasets import load_diabetes

import pystan_mix

NAMES = {name.split("/")[1]: name for name in CASES}
TABLES = ["diabetes", *NAMES, "wine", "concrete", "yacht", "energy"]


def task(data: Path, table: str) -> tuple[Any, Any, Any]:
    """Return the estimator, and (X, y, extras) for training and for testing."""
    model = pystan_mix.NetworkRegressor()
    if table in NAMES:
        case = CASES[NAMES[table]]
        if case.family in LABELS:
            model = pystan_mix.NetworkClassifier()
        elif case.exposure or case.event:
            model.set_params(family=case.family)
        return model, *split(NAMES[table], 1000, 0)
    if table == "diabetes":
        X, y = load_diabetes(return_X_y=True)
        return model, (X[:353], y[:353], {}), (X[353:], y[353:], {})
    X, y, X_test, y_test = standard_split(data, table)
    return model, (X[:1000], y[:1000], {}), (X_test, y_test, {})


def measure(data: Path, table: str) -> dict[str, Any]:
    model, (X, y, extras), (X_new, y_new, new) = task(data, table)
    began = time.perf_counter()
    model.set_params(random_state=0, progress=False).fit(X, y, **extras)
    found = {"K": model.n_neurons_, "seconds": time.perf_counter() - began}
    diagnosis = model.diagnose()
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.nc"))
        found["MB saved"] = path.stat().st_size / 1e6
    return found | {
        "converged": diagnosis.converged,
        "worst R-hat": diagnosis.max_rhat,
        "least ESS": diagnosis.min_ess,
        "shortened": any("steps were made" in note for note in diagnosis.notes),
        "log-lik": model.log_predictive_density(X_new, y_new, **new).mean(),
    }


def main() -> None:
    options = parser(__doc__, needs_data=True)
    options.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    given, lines = options.parse_args(), []
    warnings.simplefilter("ignore")
    for table in given.tables:
        found = remembered(given.out, f"convergence-{table}", partial(measure, given.data, table))
        lines.append({"table": table} | found)
        print(lines[-1], flush=True)
    write_table(given.out, "convergence", lines)


if __name__ == "__main__":
    main()
