"""What a stack's `estimators` argument means."""

import warnings
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from pystan_mix.core.job import Job, Settings
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import Posterior
from pystan_mix.estimators.gp import TruncatedGPRegressor
from pystan_mix.estimators.jobs import arguments
from pystan_mix.estimators.network import NetworkRegressor
from pystan_mix.estimators.online import OnlineNetworkRegressor
from pystan_mix.families.catalogue import names_of
from pystan_mix.gp import fitting as gp
from pystan_mix.gp.settings import MAX_INPUTS, Model
from pystan_mix.network import settings as network
from pystan_mix.network.limits import check_network_size
from pystan_mix.online import plan as online
from pystan_mix.settings import stream
from pystan_mix.stack.fitting import EFFORT, ROWS_PER_EFFORT, Member

MAX_MEMBERS = 50  # each is fitted, held out and saved whole
_GP_DRAWS = 500  # they only serve predict_draws, and are most of the file
_CHECKS = {
    NetworkRegressor: network.check_settings,
    TruncatedGPRegressor: gp.check_settings,
    OnlineNetworkRegressor: online.check_settings,
}


def check_members(estimators: Any) -> None:
    """Accept "auto", or a list of members, each alone or in a (name, member) pair."""
    if isinstance(estimators, str) and estimators == "auto":
        return
    cure = (
        "use 'auto', or a list of networks' widths, 'gp' and pystan-mix estimators other than "
        "stacks, each alone or in a (name, member) pair"
    )
    if not isinstance(estimators, list | tuple) or not estimators:
        raise ValueError(f"estimators={estimators!r} is not allowed: {cure}.")
    if len(estimators) > MAX_MEMBERS:
        raise ValueError(f"{len(estimators):,} estimators are past the limit of {MAX_MEMBERS}.")
    pairs = [_pair(entry) for entry in estimators]
    for _, member in pairs:
        width = isinstance(member, Integral) and not isinstance(member, bool) and int(member) > 0
        if not (width or isinstance(member, (*_CHECKS,)) or repr(member) == "'gp'"):
            raise ValueError(f"estimators holds {member!r}, which is not allowed: {cure}.")
    names = [name for name, _ in pairs if name]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(
            f"estimators names {min(repeated)!r} twice. Give each member its own name."
        )


def check_size(estimator: Any, n_rows: int, n_inputs: int) -> None:
    """Refuse a table that is too large for an estimator, or for a member of it."""
    if hasattr(estimator, "estimators"):
        check_members(estimator.estimators)
        for _, member in _members(estimator.estimators, arguments(estimator), 0, n_rows, n_inputs):
            check_size(member, n_rows, n_inputs)
    elif isinstance(estimator, TruncatedGPRegressor):
        Model.of(estimator.get_params()).check_table(n_rows, n_inputs)
    else:
        check_network_size(n_rows, 1, n_inputs + 1)


def to_fit(stack: Any, job: Job, n_rows: int, n_inputs: int) -> list[Member]:
    """Return the members of a stack, for a table of this size."""
    pairs = _members(stack.estimators, job.settings, job.seed, n_rows, n_inputs)
    return [Member(name, arguments(each), partial(_fit, each, job)) for name, each in pairs]


def _fit(member: Any, job: Job, rows: Observations) -> Posterior:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the stack gives its own
        return clone(member).fit(rows.inputs, pd.Series(rows.y, name=job.target_name)).posterior_


def _members(
    estimators: Any, settings: Settings, seed: int, n_rows: int, n_inputs: int
) -> list[tuple[str | None, Any]]:
    """Return unfitted members, with any names that they were given.

    Those given as a width or as "gp" take the stack's `settings`. An estimator keeps its own,
    but for the cores, the progress bars and a seed that it lacks.
    """
    if automatic := isinstance(estimators, str):
        width = network.auto_width(n_rows)
        estimators = [width // 2, 2 * width, *["gp"] * (n_inputs <= MAX_INPUTS)]
    shared = {name: settings[name] for name in ("scale", "chains", "warmup", "draws", "max_time")}
    networks = sum(isinstance(_pair(entry)[1], Integral) for entry in estimators)
    if settings["max_time"] != "auto":  # the rest is for the folds and the Gaussian process
        shared["max_time"] = 0.5 * settings["max_time"] / max(networks, 1)
    effort = settings["effort"] * float(np.clip(n_rows / ROWS_PER_EFFORT, *EFFORT))
    members = []
    for index, (name, entry) in enumerate(map(_pair, estimators)):
        member: Any
        if isinstance(entry, Integral):
            member = NetworkRegressor(int(entry), sampler="direct", effort=effort, **shared)
            if automatic and index == 0:
                # Repeats may recur in new rows, and a narrow network can afford to heed them.
                member.set_params(repeats="keep")
        elif isinstance(entry, str):
            member = TruncatedGPRegressor(method="exact", scale=shared["scale"], draws=_GP_DRAWS)
        else:
            member = clone(entry)
        if getattr(member, "family", "normal") not in ("auto", *names_of("measurement")):
            raise ValueError(
                f"A stack is for measurements, and cannot hold family={member.family!r}."
            )
        check = next(check for kind, check in _CHECKS.items() if isinstance(member, kind))
        check(arguments(member))  # now, rather than after the members before it are fitted
        if member.random_state is None:
            member.random_state = int(stream(seed, index).integers(2**31))
        members.append(
            (name, member.set_params(n_jobs=settings["n_jobs"], progress=settings["progress"]))
        )
    return members


def by_parameter_name(estimators: Any) -> dict[str, Any]:
    """Return the members under the names that `set_params` knows: theirs, or member0 and so on."""
    pairs = map(_pair, estimators) if isinstance(estimators, list | tuple) else ()
    return {name or f"member{index}": member for index, (name, member) in enumerate(pairs)}


def replaced(estimators: Any, name: str, member: Any) -> list[Any]:
    """Return the argument with another member under a name from `by_parameter_name`."""
    entries = list(estimators)
    index = list(by_parameter_name(entries)).index(name)
    entries[index] = (name, member) if _pair(entries[index])[0] else member
    return entries


def _pair(entry: Any) -> tuple[str | None, Any]:
    named = isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], str)
    return (entry[0], entry[1]) if named else (None, entry)
