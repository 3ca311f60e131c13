"""Claim: the truncation costs at most 0.05 of test log-likelihood against the exact process.

On the standard splits, the truncated process is set beside scikit-learn's exact one with the same
kernel (a length scale for each input, an amplitude and white noise), once with the settings that
scikit-learn learns by itself and once with ours. kin8nm is too large for it. About 25 s a split
for concrete and for kin8nm, and less for the others.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import Split, exact_process, parser, remembered, rmse, standard_split, write_table
from scipy import stats

from pystan_mix import TruncatedGPRegressor

MOST_EXACT_ROWS = 2000


def measure(split: Split, method: str) -> dict[str, float]:
    X, y, X_test, y_test = split
    began = time.process_time()
    model = TruncatedGPRegressor(method=method, random_state=0, progress=False).fit(X, y)
    result = {
        "cpu seconds": time.process_time() - began,
        "terms": model.n_terms_,
        "omitted / noise": model.truncation_.beside_noise,
        "rmse": rmse(model.predict(X_test), y_test),
        "log-lik": model.log_predictive_density(X_test, y_test).mean(),
    }
    if len(y) > MOST_EXACT_ROWS:
        return result
    n_inputs = X.shape[1]
    starting_lengths = np.full(n_inputs, np.sqrt(n_inputs))
    baselines = {
        "exact": exact_process(starting_lengths, amplitude=1.0, noise=0.3, learn=True),
        "exact at ours": exact_process(
            model.length_scale_, model.amplitude_, model.noise_, learn=False
        ),
    }
    for name, baseline in baselines.items():
        mean, sd = baseline.fit(X, y).predict(X_test, return_std=True)
        result[f"{name} rmse"] = rmse(mean, y_test)
        result[f"{name} log-lik"] = stats.norm.logpdf(y_test, mean, sd).mean()
    return result


def over_splits(splits: pd.DataFrame) -> dict[str, float]:
    """Return the mean figures and, if the exact process was fitted, how far ahead it is."""
    summary = {"splits": len(splits), **splits.mean()}
    if "exact log-lik" in splits:
        gaps = splits["exact log-lik"] - splits["log-lik"]
        summary |= {"gap": gaps.mean(), "gap se": gaps.sem(), "largest gap": gaps.max()}
    return summary


def main() -> None:
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("--tables", nargs="+", default=["yacht", "energy", "concrete", "kin8nm"])
    arguments.add_argument("--splits", type=int, default=5, help="how many of the 20")
    arguments.add_argument("--method", default="exact", choices=["exact", "stan"])
    options = arguments.parse_args()
    warnings.simplefilter("ignore")  # test rows beyond the training range; sklearn's bounds
    lines = []
    for table in options.tables:
        results = []
        for number in range(options.splits):
            key = f"gp-{table}-{number}-{options.method}"
            split = standard_split(options.data, table, number)
            results.append(remembered(options.out, key, partial(measure, split, options.method)))
        lines.append({"table": table} | over_splits(pd.DataFrame(results)))
    write_table(options.out, "gp_accuracy", lines)


if __name__ == "__main__":
    main()
