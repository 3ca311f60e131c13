"""Claim: on a real table, row by row, the network forecasts better than online Bayesian ridge.

The rows come in the file's order, which is far from random. Ridge is refitted before every row,
with its scaling and both precisions, to the rows so far. Neither is scored on the network's
scaling window. About a core-minute and a half on concrete.
"""

import warnings
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from common import parser, read_benchmark, write_figure, write_table
from scipy import stats
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pystan_mix import OnlineNetworkRegressor


class Forecasts(NamedTuple):
    """Of each scored row, given the rows before it."""

    means: np.ndarray
    log_densities: np.ndarray


def ridge_forecasts(X: np.ndarray, y: np.ndarray, first: int) -> Forecasts:
    """Return those of each row from `first` on."""
    ridge = make_pipeline(StandardScaler(), BayesianRidge())
    means = []
    sds = []
    for row in range(first, len(y)):
        mean, sd = ridge.fit(X[:row], y[:row]).predict(X[[row]], return_std=True)
        means.append(mean.item())
        sds.append(sd.item())
    return Forecasts(np.array(means), stats.norm.logpdf(y[first:], means, sds))


def scores(forecasts: Forecasts, y: np.ndarray) -> dict[str, float]:
    squares = np.square(y - forecasts.means)
    second_half = slice(len(y) // 2, None)
    return {
        "rmse": np.sqrt(squares.mean()),
        "log_density": forecasts.log_densities.mean(),
        "rmse_second_half": np.sqrt(squares[second_half].mean()),
        "log_density_second_half": forecasts.log_densities[second_half].mean(),
    }


def draw(forecasters: dict[str, Forecasts], y: np.ndarray, first: int) -> Any:
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
    row_numbers = np.arange(first, len(y)) + 1
    for name, forecasts in forecasters.items():
        squares = np.square(y[first:] - forecasts.means)
        left.plot(row_numbers, np.cumsum(squares), label=name)
    left.set(xlabel="row", ylabel="cumulative squared error")
    left.legend(frameon=False)
    lead = forecasters["network"].log_densities - forecasters["Bayesian ridge"].log_densities
    right.plot(row_numbers, np.cumsum(lead))
    right.set(xlabel="row", ylabel="network's lead in log density")
    return figure


def main() -> None:
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("--table", default="concrete")
    options = arguments.parse_args()
    X, y = read_benchmark(options.data, options.table)
    warnings.simplefilter("ignore", UserWarning)  # the verdict is printed
    model = OnlineNetworkRegressor(n_neurons=16, particles=64, max_depth=7, random_state=0)
    model.fit(X, y)
    first = model.window_
    forecasters = {
        "network": Forecasts(model.forecasts_[first:], model.forecast_log_densities_[first:]),
        "Bayesian ridge": ridge_forecasts(X, y, first),
    }
    lines = [
        {"forecaster": name, **scores(forecasts, y[first:])}
        for name, forecasts in forecasters.items()
    ]
    write_table(options.out, "online_forecast", lines)
    write_figure(options.out, "online_forecast", draw(forecasters, y, first))
    print(model.diagnose())


if __name__ == "__main__":
    main()
