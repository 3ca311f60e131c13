"""Does width cure mixing on a real table? About 4 minutes on two cores.

`direct` on the first standard split of concrete, with the scalars learned and a fixed run length.
"""

import warnings
from functools import partial
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
from common import (
    CHAIN_AND_DRAW,
    Split,
    parser,
    remembered,
    rmse,
    standard_split,
    write_figure,
    write_table,
)
from matplotlib import pyplot

from pystan_mix import NetworkRegressor

WIDTHS = (8, 32, 128, 512)
TITLES = {
    "worst R-hat": "Worst R-hat of predictions",
    "median ESS": "Median ESS of 1,200 draws",
    "RMSE": "Held-out RMSE (MPa)",
}


def measure(split: Split, width: int) -> dict[str, Any]:
    X, y, X_test, y_test = split
    model = NetworkRegressor(
        width, sampler="direct", warmup=300, draws=300, max_depth=8, random_state=0, progress=False
    )
    model.fit(X, y)
    f = model.predict_draws(X_test)
    posterior = model.datatree_["posterior"]
    scalars = np.stack([posterior[name] for name in ("variation", "gain", "noise")], axis=-1)
    return {
        "K": width,
        "worst R-hat": arviz_stats.rhat(f, **CHAIN_AND_DRAW).max(),
        "median ESS": np.median(arviz_stats.ess(f, **CHAIN_AND_DRAW)),
        "least ESS of scalars": arviz_stats.ess(scalars, **CHAIN_AND_DRAW).min(),
        "RMSE": rmse(model.predict(X_test), y_test),
        "log-likelihood": model.log_predictive_density(X_test, y_test).mean(),
    }


def draw(table: pd.DataFrame) -> Any:
    figure, row = pyplot.subplots(1, 3, figsize=(9.5, 2.8), layout="constrained")
    panels = dict(zip(TITLES, row, strict=True))
    for column, axes in panels.items():
        axes.semilogx(table["K"], table[column], "o-")
        axes.minorticks_off()
        axes.set(xlabel="neurons", title=TITLES[column], xticks=WIDTHS, xticklabels=WIDTHS)
    panels["worst R-hat"].axhline(1.01, color="grey", linestyle="--", linewidth=1)
    return figure


def main() -> None:
    options = parser(__doc__, needs_data=True).parse_args()
    warnings.simplefilter("ignore")
    split = standard_split(options.data, "concrete")
    lines = [
        remembered(options.out, f"width-{width}", partial(measure, split, width))
        for width in WIDTHS
    ]
    table = write_table(options.out, "width_mixing", lines)
    write_figure(options.out, "width_mixing", draw(table))


if __name__ == "__main__":
    main()
