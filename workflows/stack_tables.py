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
from family_scores import CASES, LABELS, Part, split
from ngboost import NGBRegressor, NGBSurvival
from ngboost.distns import LogNormal, Normal, Poisson
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pystan_mix import StackedClassifier, StackedRegressor


def stack(has_labels: bool, train: Part, test: Part) -> dict[str, Any]:
    estimator = StackedClassifier if has_labels else StackedRegressor
    began = time.perf_counter()
    model = estimator(random_state=0, progress=False)
    model.fit(train.X, train.y, **train.extras)
    return {
        "seconds": time.perf_counter() - began,
        "scores": model.log_predictive_density(test.X, test.y, **test.extras),
        "verdict": model.diagnose().verdict,
        "findings": " ".join(finding.code for finding in model.diagnose().findings),
        "members": len(model.names_),
    }


def with_dummies(train: Part, test: Part) -> tuple[Part, Part]:
    """An exposure becomes one more column, since NGBoost takes no offset."""
    tables = [part.X.assign(exposure=part.extras.get("exposure", 1)) for part in (train, test)]
    numbers = pd.get_dummies(pd.concat(tables)).to_numpy(float)
    X, X_test = np.split(numbers, [len(train.X)])
    return train._replace(X=X), test._replace(X=X_test)


def classified(model: Any, train: Part, test: Part) -> dict[str, Any]:
    """Fit a classifier, and return the log of its probability for each test row's label."""
    codes, _ = pd.factorize(pd.concat([train.y, test.y]))
    train_codes, test_codes = np.split(codes, [len(train.X)])
    probabilities = model.fit(train.X, train_codes).predict_proba(test.X)
    return {"scores": np.log(probabilities[np.arange(len(test_codes)), test_codes])}


def catboost(train: Part, test: Part) -> dict[str, Any]:
    text_columns = list(train.X.select_dtypes(exclude="number"))
    model = CatBoostClassifier(cat_features=text_columns, silent=True, allow_writing_files=False)
    as_objects = dict.fromkeys(text_columns, object)
    train = train._replace(X=train.X.astype(as_objects))
    test = test._replace(X=test.X.astype(as_objects))
    return classified(model, train, test)


def logistic(train: Part, test: Part) -> dict[str, Any]:
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    train, test = with_dummies(train, test)
    return classified(model, train, test)


def ngboost(train: Part, test: Part) -> dict[str, Any]:
    """Normal; or Poisson for counts, and log-normal for censored times."""
    train, test = with_dummies(train, test)
    y = train.y.to_numpy()
    y_test = test.y.to_numpy()
    quiet = {"verbose": False, "random_state": 0}
    if "censored" in train.extras:
        is_event = ~train.extras["censored"]
        model = NGBSurvival(LogNormal, **quiet).fit(train.X, y, is_event)
        law = stats.lognorm(**model.pred_dist(test.X).params)
        return {"scores": np.where(test.extras["censored"], law.logsf(y_test), law.logpdf(y_test))}
    if "exposure" in train.extras:
        model = NGBRegressor(Poisson, **quiet).fit(train.X, y)
        return {"scores": stats.poisson.logpmf(y_test, **model.pred_dist(test.X).params)}
    model = NGBRegressor(Normal, **quiet).fit(train.X, y)
    return {"scores": stats.norm.logpdf(y_test, **model.pred_dist(test.X).params)}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tables", nargs="+", choices=CASES, default=list(CASES))
    arguments.add_argument("--rows", type=int, default=1000, help="the most training rows")
    arguments.add_argument("--seed", type=int, default=0, help="of the split")
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    lines = []
    for name in options.tables:
        _, table = name.split("/")
        train, test = split(name, options.rows, options.seed)
        has_labels = CASES[name].family in LABELS
        key = f"tables-{table}-{options.rows}-{options.seed}"
        ours = remembered(options.out, key, partial(stack, has_labels, train, test))
        scores = np.array(ours.pop("scores"))
        rivals = [catboost, logistic] if has_labels else [ngboost]
        for rival in rivals:
            theirs = remembered(options.out, f"{key}-{rival.__name__}", partial(rival, train, test))
            gains = scores - theirs["scores"]
            line = {
                "table": table,
                "stack": scores.mean(),
                "rival": rival.__name__,
                "theirs": np.mean(theirs["scores"]),
                "gain": gains.mean(),
                "se": stats.sem(gains),
                **ours,
            }
            print(line, flush=True)
            lines.append(line)
    write_table(options.out, "stack_tables", lines)


if __name__ == "__main__":
    main()
