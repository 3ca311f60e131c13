"""`pystan-mix demo`: the coupled sampler on scikit-learn's diabetes table (Efron et al. 2004)."""

import time
import warnings
from pathlib import Path

import numpy as np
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
    began = time.perf_counter()
    if (out / MODEL).exists():
        if not load(out / MODEL).posterior_.job.source.get("demo"):
            raise ValueError(f"{out} already holds a fit of your own. Choose another --out.")
        warn(f"The earlier demo in {out} will be replaced.", stacklevel=1)
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    X, X_test, y, y_test = train_test_split(
        X, y.rename("disease progression"), test_size=0.2, random_state=0
    )
    model = NetworkRegressor(sampler="gibbs", random_state=0).set_params(**_SETTINGS)
    with claim_folder(out), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the summary says it
        warnings.simplefilter("ignore", ExtrapolationWarning)  # as held-out rows may
        fit = model.fit(X, y).posterior_.with_job(source={"demo": True})
        predicted = model.predict_frame(X_test)
        centre, spread = X.mean(), X.std()
        ridge = BayesianRidge().fit((X - centre) / spread, y).predict((X_test - centre) / spread)
        held_out = {
            "rows": len(y_test),
            "rmse": root_mean_squared_error(y_test, predicted["mean"]),
            "ridge_rmse": root_mean_squared_error(y_test, ridge),
            "coverage": float(np.mean(y_test.between(predicted["lower"], predicted["upper"]))),
        }
        summary = write_results(fit, out, began, extra={"held_out": held_out})
    lines = {
        "Settings": "K = {n_neurons}, V = {variation:g}, gain = {gain:g}, noise = {noise:g}".format(
            **_SETTINGS
        )
        + f", so the certified ρ is {model.rho_:.3g}",
        "Held out": "RMSE {rmse:.1f} on {rows} rows (Bayesian ridge: {ridge_rmse:.1f}); coverage "
        "of 90% intervals: {coverage:.0%}".format(**held_out),
    }
    print_summary(fit, summary, out, lines)
