"""The default stack on ordinary tables, beside CatBoost, logistic regression and NGBoost.

All have their default settings, and the splits of `family_scores.py`. Install the `benchmark`
extra. About 15 minutes.
"""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from common import parser, remembered, write_table
from family_scores import CASES, LABELS, split
from ngboost import NGBRegressor, NGBSurvival
from ngboost.distns import LogNormal, Normal, Poisson
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pystan_mix import StackedClassifier, StackedRegressor


def stack(labels: bool, train: Any, test: Any) -> dict[str, Any]:
    (X, y, extras), (X_new, y_new, new), began = train, test, time.perf_counter()
    model = (StackedClassifier if labels else StackedRegressor)(random_state=0, progress=False)
    model.fit(X, y, **extras)
    return {
        "seconds": time.perf_counter() - began,
        "scores": model.log_predictive_density(X_new, y_new, **new),
        "verdict": model.diagnose().verdict,
        "findings": " ".join(each.code for each in model.diagnose().findings),
        "members": len(model.names_),
    }


def dummies(train: Any, test: Any) -> list[np.ndarray]:
    """An exposure becomes one more column, since NGBoost takes no offset."""
    parts = [X.assign(exposure=extras.get("exposure", 1)) for X, _, extras in (train, test)]
    return np.split(pd.get_dummies(pd.concat(parts)).to_numpy(float), [len(parts[0])])


def classified(model: Any, X: Any, X_new: Any, train: Any, test: Any) -> dict[str, Any]:
    codes, new = np.split(pd.factorize(pd.concat([train[1], test[1]]))[0], [len(X)])
    each = model.fit(X, codes).predict_proba(X_new)
    return {"scores": np.log(each[np.arange(len(new)), new])}


def catboost(train: Any, test: Any) -> dict[str, Any]:
    text = list(train[0].select_dtypes(exclude="number"))
    model = CatBoostClassifier(cat_features=text, silent=True, allow_writing_files=False)
    tables = [part[0].astype(dict.fromkeys(text, object)) for part in (train, test)]
    return classified(model, *tables, train, test)


def logistic(train: Any, test: Any) -> dict[str, Any]:
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return classified(model, *dummies(train, test), train, test)


def ngboost(train: Any, test: Any) -> dict[str, Any]:
    """Normal; or Poisson for counts, and log-normal for censored times."""
    (X, X_new), y, y_new = dummies(train, test), train[1].to_numpy(), test[1].to_numpy()
    quiet = {"verbose": False, "random_state": 0}
    if "censored" in train[2]:
        found = NGBSurvival(LogNormal, **quiet).fit(X, y, ~train[2]["censored"]).pred_dist(X_new)
        law = stats.lognorm(**found.params)
        return {"scores": np.where(test[2]["censored"], law.logsf(y_new), law.logpdf(y_new))}
    counts = "exposure" in train[2]
    found = NGBRegressor(Poisson if counts else Normal, **quiet).fit(X, y).pred_dist(X_new).params
    return {
        "scores": stats.poisson.logpmf(y_new, **found)
        if counts
        else stats.norm.logpdf(y_new, **found)
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--tables", nargs="+", choices=CASES, default=list(CASES))
    options.add_argument("--rows", type=int, default=1000, help="the most training rows")
    options.add_argument("--seed", type=int, default=0, help="of the split")
    given, table = options.parse_args(), []
    warnings.simplefilter("ignore")
    for name in given.tables:
        parts, labels = split(name, given.rows, given.seed), CASES[name].family in LABELS
        key = f"tables-{name.split('/')[1]}-{given.rows}-{given.seed}"
        ours = remembered(given.out, key, partial(stack, labels, *parts))
        scores = np.array(ours.pop("scores"))
        for rival in (catboost, logistic) if labels else (ngboost,):
            theirs = remembered(given.out, f"{key}-{rival.__name__}", partial(rival, *parts))
            gaps = scores - theirs["scores"]
            row = {"table": name.split("/")[1], "stack": scores.mean(), "rival": rival.__name__}
            row |= {"theirs": np.mean(theirs["scores"]), "gain": gaps.mean(), "se": stats.sem(gaps)}
            table.append(row | ours)
            print(table[-1], flush=True)
    write_table(given.out, "stack_tables", table)


if __name__ == "__main__":
    main()
