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
from common import exact_process, parser, remembered, standard_split, write_table
from scipy import stats

from pystan_mix import TruncatedGPRegressor

MOST_EXACT_ROWS = 2000


def measure(split: tuple[np.ndarray, ...], method: str) -> dict[str, float]:
    X, y, X_test, y_test = split
    began = time.process_time()
    model = TruncatedGPRegressor(method=method, random_state=0, progress=False).fit(X, y)
    found = {
        "cpu seconds": time.process_time() - began,
        "terms": model.n_terms_,
        "omitted / noise": model.truncation_.beside_noise,
        "rmse": np.sqrt(np.mean(np.square(model.predict(X_test) - y_test))),
        "log-lik": model.log_predictive_density(X_test, y_test).mean(),
    }
    if len(y) <= MOST_EXACT_ROWS:
        d = X.shape[1]
        baselines = {
            "exact": exact_process(np.full(d, np.sqrt(d)), 1.0, 0.3, learn=True),
            "exact at ours": exact_process(
                model.length_scale_, model.amplitude_, model.noise_, learn=False
            ),
        }
        for name, baseline in baselines.items():
            mean, sd = baseline.fit(X, y).predict(X_test, return_std=True)
            found[f"{name} rmse"] = np.sqrt(np.mean(np.square(mean - y_test)))
            found[f"{name} log-lik"] = stats.norm.logpdf(y_test, mean, sd).mean()
    return found


def main() -> None:
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("--tables", nargs="+", default=["yacht", "energy", "concrete", "kin8nm"])
    arguments.add_argument("--splits", type=int, default=5, help="how many of the 20")
    arguments.add_argument("--method", default="exact", choices=["exact", "stan"])
    options = arguments.parse_args()
    warnings.simplefilter("ignore")  # test rows beyond the training range; sklearn's bounds
    rows = []
    for name in options.tables:
        splits = pd.DataFrame(
            remembered(
                options.out,
                f"gp-{name}-{split}-{options.method}",
                partial(measure, standard_split(options.data, name, split), options.method),
            )
            for split in range(options.splits)
        )
        rows.append({"table": name, "splits": len(splits), **splits.mean()})
        if "exact log-lik" in splits:
            gaps = splits["exact log-lik"] - splits["log-lik"]
            rows[-1] |= {"gap": gaps.mean(), "gap se": gaps.sem(), "largest gap": gaps.max()}
    write_table(options.out, "gp_accuracy", rows)


if __name__ == "__main__":
    main()
