"""Claim: on a real table, row by row, the network forecasts better than online Bayesian ridge.

The rows come in the file's order, which is far from random. Ridge is refitted before every row,
with its scaling and both precisions, to the rows so far. Neither is scored on the network's
scaling window. About a core-minute and a half on concrete.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from common import parser, read_benchmark, write_figure, write_table
from scipy import stats
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pystan_mix import OnlineNetworkRegressor


def ridge_forecasts(X: np.ndarray, y: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the log density of each row from `first` on, given those before it."""
    ridge = make_pipeline(StandardScaler(), BayesianRidge())
    mean, std = np.hstack(
        [ridge.fit(X[:n], y[:n]).predict(X[[n]], return_std=True) for n in range(first, len(y))]
    )
    return mean, stats.norm.logpdf(y[first:], mean, std)


def main() -> None:
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("--table", default="concrete")
    options = arguments.parse_args()
    X, y = read_benchmark(options.data, options.table)
    warnings.simplefilter("ignore", UserWarning)  # the verdict is printed
    model = OnlineNetworkRegressor(n_neurons=16, particles=64, max_depth=7, random_state=0)
    first = model.fit(X, y).window_
    forecasters = {
        "network": (model.forecasts_[first:], model.forecast_log_densities_[first:]),
        "Bayesian ridge": ridge_forecasts(X, y, first),
    }
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
    rows, numbers = [], np.arange(first, len(y)) + 1
    for name, (mean, logs) in forecasters.items():
        squares, late = np.square(y[first:] - mean), slice(len(mean) // 2, None)
        rows.append(
            {
                "forecaster": name,
                "rmse": np.sqrt(squares.mean()),
                "log_density": logs.mean(),
                "rmse_second_half": np.sqrt(squares[late].mean()),
                "log_density_second_half": logs[late].mean(),
            }
        )
        left.plot(numbers, np.cumsum(squares), label=name)
    right.plot(numbers, np.cumsum(forecasters["network"][1] - forecasters["Bayesian ridge"][1]))
    left.set(xlabel="row", ylabel="cumulative squared error")
    right.set(xlabel="row", ylabel="network's lead in log density")
    left.legend(frameon=False)
    write_table(options.out, "online_forecast", rows)
    write_figure(options.out, "online_forecast", figure)
    print(model.diagnose())


if __name__ == "__main__":
    main()
