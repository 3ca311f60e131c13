"""`pystan-mix demo`: the coupled sampler on scikit-learn's diabetes table (Efron et al. 2004)."""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import BayesianRidge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from pystan_mix.commands.results import MODEL, claim_folder, write_results
from pystan_mix.commands.terminal import print_summary
from pystan_mix.estimators.network import NetworkRegressor
from pystan_mix.estimators.registry import load
from pystan_mix.tables import ExtrapolationWarning
from pystan_mix.words import warn

_SETTINGS = {"n_neurons": 16, "variation": 3.0, "gain": 3.0, "noise": 0.7}


def run_demo(out: Path) -> None:
    """Fit four fifths of the table, score the rest, and write the results to `out`."""
    began = time.perf_counter()
    _check_replaceable(out)
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    # The score is positive, and the paper's normal noise would carry its intervals below zero.
    y = np.log(y).rename("log disease progression")
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    model = NetworkRegressor(sampler="gibbs", random_state=0).set_params(**_SETTINGS)
    with claim_folder(out), warnings.catch_warnings():
        # The summary gives the verdict, and held-out rows may well lie outside the others' range.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", ExtrapolationWarning)
        model.fit(X_train, y_train)
        fit = model.posterior_.with_job(source={"demo": True})
        predicted = model.predict_frame(X_test)
        ridge_predicted = _ridge_predictions(X_train, y_train, X_test)
        is_covered = y_test.between(predicted["lower"], predicted["upper"])
        held_out = {
            "rows": len(y_test),
            "rmse": root_mean_squared_error(y_test, predicted["mean"]),
            "ridge_rmse": root_mean_squared_error(y_test, ridge_predicted),
            "coverage": float(np.mean(is_covered)),
        }
        summary = write_results(fit, out, began, extra={"held_out": held_out})
    lines = {"Settings": _settings_line(model.rho_), "Held out": _held_out_line(held_out)}
    print_summary(fit, summary, out, lines)


def _check_replaceable(out: Path) -> None:
    """Let an earlier demo be replaced, but never a fit of the user's own."""
    if not (out / MODEL).exists():
        return
    earlier = load(out / MODEL).posterior_
    if not earlier.job.source.get("demo"):
        raise ValueError(f"{out} already holds a fit of your own. Choose another --out.")
    warn(f"The earlier demo in {out} will be replaced.", stacklevel=1)


def _ridge_predictions(
    X_train: pd.DataFrame, y_train: pd.Series, X_test: pd.DataFrame
) -> np.ndarray:
    """Predict by Bayesian ridge on standardised inputs, as a yardstick for the network."""
    centre = X_train.mean()
    spread = X_train.std()
    ridge = BayesianRidge().fit((X_train - centre) / spread, y_train)
    return ridge.predict((X_test - centre) / spread)


def _settings_line(rho: float) -> str:
    return (
        f"K = {_SETTINGS['n_neurons']}, V = {_SETTINGS['variation']:g}, "
        f"gain = {_SETTINGS['gain']:g}, noise = {_SETTINGS['noise']:g}, "
        f"so the certified ρ is {rho:.3g}"
    )


def _held_out_line(scores: dict[str, float]) -> str:
    return (
        f"RMSE {scores['rmse']:.3f} on {scores['rows']} rows "
        f"(Bayesian ridge: {scores['ridge_rmse']:.3f}); "
        f"coverage of 90% intervals: {scores['coverage']:.0%}"
    )
