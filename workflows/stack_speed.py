"""Time the default stack against that of another checkout, on the first fold of some arena tables.

Each figure comes from a new process, and the two versions take turns. It takes about 15 minutes.
"""

import json
import os
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from arena import read_task
from common import parser, remembered, seconds_of, write_table
from scipy.stats import gmean

from pystan_mix import StackedClassifier, StackedRegressor

TABLES = ["airfoil", "insurance", "fish_toxicity", "abalone", "credit_g", "maternal", "churn"]
PREDICTED_ROWS = 20_000
WORKS = ("fit", "predict", "report", "command")
HERE = Path(__file__).resolve().parents[1]


def timed(data: Path, name: str, folder: Path) -> dict[str, float]:
    """Time whichever version this process has imported."""
    warnings.simplefilter("ignore")
    task = read_task(data, name, fold=0)
    estimator = StackedClassifier if task.has_labels else StackedRegressor
    model = estimator(random_state=0, progress=False)
    seconds = {"fit": seconds_of(partial(model.fit, task.X, task.y)).clock}
    many = task.X_test.sample(PREDICTED_ROWS, replace=True, random_state=0)
    predict = model.predict_proba if task.has_labels else model.predict_frame
    seconds["predict"] = seconds_of(partial(predict, many)).clock
    seconds["report"] = seconds_of(partial(model.report, folder / "report.html")).clock

    model.save(folder / "model.nc")
    task.X_test[:1].to_csv(folder / "row.csv", index=False)
    seconds["command"] = of_python("-m", "pystan_mix", "predict", "model.nc", "row.csv", cwd=folder)
    seconds["import"] = of_python("-c", "import pandas, sklearn", cwd=folder)
    return seconds


def of_python(*arguments: str, cwd: Path) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=cwd, check=True, capture_output=True)
    return time.perf_counter() - began


def in_checkout(checkout: Path, data: Path, name: str, out: Path) -> Any:
    """Run this script again for one table, with that checkout's package."""
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    command = [sys.executable, __file__, data, checkout, "--out", out, "--only", name]
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("other", type=Path, help="a checkout whose Stan programs are compiled")
    arguments.add_argument("--tables", nargs="+", default=TABLES)
    arguments.add_argument("--only", help="time this process's own version on one table")
    options = arguments.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    if options.only:
        print(json.dumps(timed(options.data, options.only, options.out.resolve())))
        return
    lines = []
    for name in options.tables:
        for version, checkout in (("other", options.other), ("this", HERE)):
            measure = partial(in_checkout, checkout, options.data, name, options.out)
            seconds = remembered(options.out, f"speed-{version}-{name}", measure)
            lines.append({"table": name, "version": version} | seconds)
            print(lines[-1], flush=True)
    table = write_table(options.out, "stack_speed", lines).set_index(["version", "table"])
    ratios = (table.loc["this"] / table.loc["other"])[list(WORKS)]
    totals = (table.loc["this"].sum() / table.loc["other"].sum())[list(WORKS)]
    print(pd.DataFrame({"geometric mean": ratios.apply(gmean), "of the totals": totals}))
    over_import = gmean(table.loc["this", "command"] / table.loc["this", "import"])
    print(f"The command takes {over_import:.2f} times the import of pandas and scikit-learn.")


if __name__ == "__main__":
    main()
