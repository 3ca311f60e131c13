"""Fit any estimator to rows that have covariates, which no argument of `fit` gives."""

from dataclasses import replace
from functools import partial

from pystan_mix.core.rows import Rows
from pystan_mix.estimators import jobs, stack_members
from pystan_mix.gp import fitting as gp
from pystan_mix.network import fitting as network
from pystan_mix.stack import fitting as stack


def fitted(estimator, X, y, **covariates):
    """Return the posterior."""
    job, rows = jobs.task(estimator.set_params(random_state=0, progress=False), X, y)
    rows = replace(rows, covariates=covariates)
    if hasattr(estimator, "estimators"):
        return stack.fit(job, rows, None, partial(stack_members.to_fit, estimator, job))
    return (network if hasattr(estimator, "n_neurons") else gp).fit(job, rows, None)


def new_rows(fit, X, **covariates):
    return Rows.of(fit.encode(X), covariates=covariates)
