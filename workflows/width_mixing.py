"""Does width cure mixing on a real table? About 4 minutes on two cores.

`direct` on the first standard split of concrete, with the scalars learned and a fixed run length.
"""

import warnings
from functools import partial
from typing import Any

import arviz_stats
import numpy as np
from common import Split, parser, remembered, standard_split, write_figure, write_table
from matplotlib import pyplot

from pystan_mix import NetworkRegressor

WIDTHS = (8, 32, 128, 512)
AXES = {"chain_axis": 0, "draw_axis": 1}


def measure(split: Split, width: int) -> dict[str, Any]:
    X, y, X_test, y_test = split
    run = {"warmup": 300, "draws": 300, "max_depth": 8, "random_state": 0, "progress": False}
    model = NetworkRegressor(width, sampler="direct", **run).fit(X, y)
    f, posterior = model.predict_draws(X_test), model.datatree_["posterior"]
    scalars = np.stack([posterior[name] for name in ("variation", "gain", "noise")], axis=-1)
    return {
        "K": width,
        "worst R-hat": arviz_stats.rhat(f, **AXES).max(),
        "median ESS": np.median(arviz_stats.ess(f, **AXES)),
        "least ESS of scalars": arviz_stats.ess(scalars, **AXES).min(),
        "RMSE": np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2)),
        "log-likelihood": model.log_predictive_density(X_test, y_test).mean(),
    }


def main() -> None:
    arguments = parser(__doc__, needs_data=True).parse_args()
    warnings.simplefilter("ignore")
    split = standard_split(arguments.data, "concrete")
    rows = [remembered(arguments.out, f"width-{K}", partial(measure, split, K)) for K in WIDTHS]
    table = write_table(arguments.out, "width_mixing", rows)
    figure, panels = pyplot.subplots(1, 3, figsize=(9.5, 2.8), layout="constrained")
    titles = ("Worst R-hat of predictions", "Median ESS of 1,200 draws", "Held-out RMSE (MPa)")
    for axes, name, title in zip(
        panels, ("worst R-hat", "median ESS", "RMSE"), titles, strict=True
    ):
        axes.semilogx(table["K"], table[name], "o-")
        axes.minorticks_off()
        axes.set(xlabel="neurons", title=title, xticks=WIDTHS, xticklabels=WIDTHS)
    panels[0].axhline(1.01, color="grey", linestyle="--", linewidth=1)
    write_figure(arguments.out, "width_mixing", figure)


if __name__ == "__main__":
    main()
