"""Between an estimator and plain values: its arguments as a job, and a fit as its attributes."""

import platform
from dataclasses import replace
from importlib.metadata import version
from numbers import Integral
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

from pystan_mix import __version__
from pystan_mix.core.family import REAL
from pystan_mix.core.job import Job, Settings
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.families.catalogue import FAMILIES
from pystan_mix.settings import as_json, check_flag, check_jobs, resolve_seed
from pystan_mix.storage.saved import UnknownSetting
from pystan_mix.storage.splitters import splitter_from
from pystan_mix.tables.frames import as_table
from pystan_mix.tables.labels import Labels
from pystan_mix.tables.roles import Roles
from pystan_mix.tables.target_scale import target_name
from pystan_mix.tables.weighting import check_weighting
from pystan_mix.words import warn

CLASSES: dict[str, Any] = {}  # by name; each estimator's class adds itself
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "arviz-stats")


def kind_of(estimator: BaseEstimator) -> str:
    """Return the name of its class or, for a user's subclass, of ours."""
    return next(kind.__name__ for kind in type(estimator).__mro__ if kind in CLASSES.values())


def arguments(estimator: BaseEstimator, seed: int | None = None) -> dict[str, Any]:
    """Return them as JSON has them. A generator cannot be written down, so `seed` stands in."""
    given = {name: _written(value) for name, value in estimator.get_params(deep=False).items()}
    if given["random_state"] is not None and not isinstance(given["random_state"], Integral):
        given["random_state"] = seed
    return as_json(given)


def new_job(estimator: Any, table: Any, target_name: str, source: Settings | None = None) -> Job:
    """Fix the seed and the settings of a fit."""
    check_flag("scale", estimator.scale, *estimator.scale_words)
    check_flag("progress", estimator.progress)
    check_jobs(estimator.n_jobs)
    seed = resolve_seed(estimator.random_state)
    names = list(getattr(table, "columns", [None]))
    features = {"feature_names_in": names} if all(isinstance(name, str) for name in names) else {}
    versions = {"pystan-mix": __version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in _LIBRARIES}
    kind = kind_of(estimator)
    given = arguments(estimator, seed)
    features |= {"n_features_in": table.shape[1]}
    return Job(kind, given, given, seed, versions, target_name, features, source or {})


def task(
    estimator: Any, X: Any, y: Any, source: Settings | None = None, **extras: Any
) -> tuple[Job, Rows]:
    """Return what a new fit is given. `extras` are values for each row, or their columns' names."""
    table = as_table(X, estimator)
    roles = Roles.named_in(table, extras)
    if isinstance(table, pd.DataFrame) and roles.columns:
        extras |= roles.values(table)
        table = table.loc[:, [str(name) not in roles.not_inputs for name in table.columns]]
    if extras.get("groups") is not None and extras.get("time") is not None:
        warn("With a time, the checks hold out later rows, and not whole groups.", stacklevel=4)
    job = new_job(estimator, table, target_name(y), {**roles.record(), **(source or {})})
    if is_classifier(estimator):
        labels = Labels.of(y)
        job = replace(job, labels=labels)
        y = labels.numbers(y)
    rows = Rows.read(table, y, scale=estimator.scale, **extras)
    family = job.settings.get("family")
    # A bound at zero tells something only if y could lie below it.
    if family not in [name for name, kind in FAMILIES.items() if kind.support == REAL]:
        rows = rows.without_bounds_at_zero()
    weighting = job.settings.get("weighting", "auto")
    check_weighting(weighting)
    # Written out, counts would be taken for the copies that repeats="once" leaves out.
    return job, rows.weighted(weighting, write_out=job.settings.get("repeats") != "once")


def hold(estimator: Any, fit: Posterior) -> Any:
    """Replace all the estimator's fitted attributes by those of `fit`, and return it."""
    found: dict[str, Any] = fit.attributes() | {"posterior": fit}
    if "estimators" in found:
        found["estimators"] = [rebuilt(member) for member in found["estimators"]]
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)
    vars(estimator).update({f"{name}_": value for name, value in found.items()})
    return estimator


def rebuilt(fit: Posterior) -> Any:
    """Return the estimator that holds this fit."""
    return hold(_read({"estimator": fit.job.estimator, "settings": fit.job.current}), fit)


def current_fit(estimator: Any) -> Any:
    """Return its fit, under the arguments that it has now."""
    return estimator.posterior_.with_job(current=arguments(estimator, estimator.seed_))


def _written(value: Any) -> Any:
    if isinstance(value, tuple(CLASSES.values())):
        return {"estimator": kind_of(value), "settings": arguments(value)}
    return list(map(_written, value)) if isinstance(value, list | tuple) else value


def _read(saved: Any) -> Any:
    """Undo `_written`, for an estimator or a stack's member, alone or in a pair."""
    if isinstance(saved, list):
        return tuple(map(_read, saved))
    if not isinstance(saved, dict):
        return saved
    if saved["estimator"] not in CLASSES:
        raise UnknownSetting(saved["estimator"])
    kind = CLASSES[saved["estimator"]]
    settings = dict(saved["settings"])
    unknown = sorted(set(settings) - set(kind().get_params()))
    if unknown:
        raise UnknownSetting(", ".join(unknown))
    if isinstance(settings.get("cv"), str):
        settings["cv"] = splitter_from(settings["cv"])
    if isinstance(settings.get("estimators"), list):
        settings["estimators"] = list(map(_read, settings["estimators"]))
    return kind(**settings)
