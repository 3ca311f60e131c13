"""Between an estimator and plain values: its arguments as a job, and a fit as its attributes."""

import platform
from dataclasses import replace
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

from pystan_mix import __version__
from pystan_mix.core.family import REAL
from pystan_mix.core.job import Job, Settings
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.families.catalogue import FAMILIES
from pystan_mix.formula.parsing import sides_of
from pystan_mix.formula.statement import Structure
from pystan_mix.settings import as_json, check_flag, check_jobs, resolve_seed
from pystan_mix.storage.saved import UnknownSetting
from pystan_mix.storage.splitters import splitter_from
from pystan_mix.tables.frames import as_table
from pystan_mix.tables.keys import keys_of
from pystan_mix.tables.labels import Labels
from pystan_mix.tables.names import find_column, name_key
from pystan_mix.tables.roles import Roles
from pystan_mix.tables.target_scale import target_name
from pystan_mix.tables.weighting import check_weighting

# These are our estimators' classes, by name. Each adds itself when it is defined.
CLASSES: dict[str, Any] = {}
# A fit records the versions of these, since its numbers depend on them.
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "arviz-stats")


def class_name(estimator: BaseEstimator) -> str:
    """Return the name of its class or, for a user's subclass, of ours."""
    ours = CLASSES.values()
    return next(ancestor.__name__ for ancestor in type(estimator).__mro__ if ancestor in ours)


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
    settings = arguments(estimator, seed)
    return Job(
        estimator=class_name(estimator),
        settings=settings,
        current=settings,
        seed=seed,
        versions=_versions(),
        target_name=target_name,
        features=_features(table),
        source=source or {},
    )


def _versions() -> dict[str, str]:
    versions = {"pystan-mix": __version__, "Python": platform.python_version()}
    for name in _LIBRARIES:
        versions[name] = version(name)
    return versions


def _features(table: Any) -> dict[str, Any]:
    """Return scikit-learn's record of the columns, which has their names only if all are text."""
    features: dict[str, Any] = {}
    if hasattr(table, "columns") and all(isinstance(name, str) for name in table.columns):
        features["feature_names_in"] = list(table.columns)
    features["n_features_in"] = table.shape[1]
    return features


def task(
    estimator: Any, X: Any, y: Any, source: Settings | None = None, **extras: Any
) -> tuple[Job, Rows]:
    """Return what a new fit is given. `extras` are values for each row, or their columns' names."""
    formula = getattr(estimator, "formula", None)
    table, y = _without_target(as_table(X, estimator), y, formula)
    roles = Roles.named_in(table, extras)
    if isinstance(table, pd.DataFrame) and roles.columns:
        extras |= roles.values(table)
        is_input = [str(name) not in roles.not_inputs for name in table.columns]
        table = table.loc[:, is_input]
    keys = keys_of(table, extras.get("groups"), extras.get("time"))

    source = {**roles.record(), **(source or {})}
    job = new_job(estimator, table, target_name(y), source)
    if is_classifier(estimator):
        labels = Labels.of(y)
        job = replace(job, labels=labels)
        y = labels.numbers(y)

    rows = Rows.read(table, y, scale=estimator.scale, apart=keys.apart, **extras)
    rows = replace(rows, structure=Structure(formula, keys.groups, keys.time))
    # A bound at zero tells something only if y could lie below it.
    real_valued = [name for name, family in FAMILIES.items() if family.support == REAL]
    if job.settings.get("family") not in real_valued:
        rows = rows.without_bounds_at_zero()
    weighting = job.settings.get("weighting", "auto")
    check_weighting(weighting)
    # Written out, counts would be taken for the copies that repeats="once" leaves out.
    write_out = job.settings.get("repeats") != "once"
    return job, rows.weighted(weighting, write_out=write_out)


def _without_target(table: Any, y: Any, formula: str | None) -> tuple[Any, Any]:
    """Take the column that a formula's left side names out of X. Without a y, it is the y."""
    target = None if formula is None else sides_of(formula).target
    if target is None or not isinstance(table, pd.DataFrame):
        return table, y
    names = [str(name) for name in table.columns]
    if y is None:
        target = find_column(names, target)
        y = table.iloc[:, names.index(target)]
    # A name that is only like the target's may be an input's, as x is beside X.
    is_target = [
        name == target or (name_key(name) == name_key(target) and np.array_equal(values, y))
        for name, (_, values) in zip(names, table.items(), strict=True)
    ]
    return table.loc[:, np.logical_not(is_target)], y


def hold(estimator: Any, fit: Posterior) -> Any:
    """Replace all the estimator's fitted attributes by those of `fit`, and return it."""
    attributes: dict[str, Any] = fit.attributes() | {"posterior": fit}
    if "estimators" in attributes:
        # A stack's members are shown to the user as estimators too.
        attributes["estimators"] = [rebuilt(member) for member in attributes["estimators"]]
    # By scikit-learn's convention, a fitted attribute's name ends with an underscore.
    stale = [name for name in vars(estimator) if name.endswith("_")]
    for name in stale:
        delattr(estimator, name)
    for name, value in attributes.items():
        vars(estimator)[f"{name}_"] = value
    return estimator


def rebuilt(fit: Posterior) -> Any:
    """Return the estimator that holds this fit."""
    return hold(_new_estimator(fit.job.estimator, fit.job.current), fit)


def current_fit(estimator: Any) -> Any:
    """Return its fit, under the arguments that it has now."""
    return estimator.posterior_.with_job(current=arguments(estimator, estimator.seed_))


def _written(value: Any) -> Any:
    """Return an argument with each estimator in it written as its class's name and settings."""
    if isinstance(value, tuple(CLASSES.values())):
        return {"estimator": class_name(value), "settings": arguments(value)}
    if isinstance(value, list | tuple):
        return [_written(item) for item in value]
    return value


def _read_entry(written: Any) -> Any:
    """Undo `_written` for a stack's member, alone or in a (name, member) pair."""
    if isinstance(written, list):
        return tuple(_read_entry(item) for item in written)
    if isinstance(written, dict):
        return _new_estimator(written["estimator"], written["settings"])
    return written


def _new_estimator(name: str, written_settings: Settings) -> Any:
    """Return an unfitted estimator, and refuse what only a newer release would know."""
    if name not in CLASSES:
        raise UnknownSetting(name)
    estimator_class = CLASSES[name]
    settings = dict(written_settings)
    unknown = sorted(set(settings) - set(estimator_class().get_params()))
    if unknown:
        raise UnknownSetting(", ".join(unknown))
    if isinstance(settings.get("cv"), str):
        settings["cv"] = splitter_from(settings["cv"])
    if isinstance(settings.get("estimators"), list):
        settings["estimators"] = [_read_entry(entry) for entry in settings["estimators"]]
    return estimator_class(**settings)
