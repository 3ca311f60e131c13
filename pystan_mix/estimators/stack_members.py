"""What a stack's `estimators` argument means, and how it is written in a saved file."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from pystan_mix.estimators.base import Regressor
from pystan_mix.estimators.gp import TruncatedGPRegressor
from pystan_mix.estimators.network import NetworkRegressor
from pystan_mix.estimators.online import OnlineNetworkRegressor
from pystan_mix.gp.settings import MAX_INPUTS
from pystan_mix.network.settings import auto_width
from pystan_mix.settings import stream

MEMBER_TYPES: tuple[type[Regressor], ...] = (
    NetworkRegressor,
    TruncatedGPRegressor,
    OnlineNetworkRegressor,
)
MAX_MEMBERS = 50
_GP_DRAWS = 500
# A network starts with an effort in proportion to the rows, within these bounds.
_EFFORT, _ROWS_PER_EFFORT = (0.13, 0.45), 3200
_NEAR_RHAT, _FINISHING_EFFORT = 1.04, 0.5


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
        if not (width or isinstance(member, MEMBER_TYPES) or repr(member) == "'gp'"):
            raise ValueError(f"estimators holds {member!r}, which is not allowed: {cure}.")
    names = [name for name, _ in pairs if name]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(
            f"estimators names {min(repeated)!r} twice. Give each member its own name."
        )


def build_members(
    estimators: Any, settings: dict[str, Any], seed: int, n_rows: int, n_inputs: int
) -> list[tuple[str | None, Regressor]]:
    """Return unfitted members, with any names that they were given.

    Those given as a width or as "gp" take the stack's `settings`. An estimator keeps its own,
    but for the cores, the progress bars and a seed that it lacks.
    """
    if automatic := isinstance(estimators, str):
        width = auto_width(n_rows)
        estimators = [width // 2, 2 * width, *["gp"] * (n_inputs <= MAX_INPUTS)]
    shared = {name: settings[name] for name in ("scale", "chains", "warmup", "draws", "max_time")}
    networks = sum(isinstance(_pair(entry)[1], Integral) for entry in estimators)
    if settings["max_time"] != "auto":  # the rest is for the folds and the Gaussian process
        shared["max_time"] = 0.5 * settings["max_time"] / max(networks, 1)
    effort = settings["effort"] * float(np.clip(n_rows / _ROWS_PER_EFFORT, *_EFFORT))
    members = []
    for index, (name, entry) in enumerate(map(_pair, estimators)):
        member: Regressor
        if isinstance(entry, Integral):
            member = NetworkRegressor(int(entry), sampler="direct", effort=effort, **shared)
            if automatic and index == 0:
                # Repeats may recur in new rows, and a narrow network can afford to heed them.
                member.set_params(repeats="keep")
        elif isinstance(entry, str):
            member = TruncatedGPRegressor(method="exact", scale=shared["scale"], draws=_GP_DRAWS)
        else:
            member = clone(entry)
        member._check_settings()  # now, rather than after the members before it are fitted
        if member.random_state is None:
            member.random_state = int(stream(seed, index).integers(2**31))
        members.append(
            (name, member.set_params(n_jobs=settings["n_jobs"], progress=settings["progress"]))
        )
    return members


def finish_if_near(member: Regressor, effort: float) -> None:
    """Give more work to a network whose small automatic budget ran out just short of a pass."""
    if not isinstance(member, NetworkRegressor) or member.max_time != "auto":
        return
    if member._record.stopped == "max_time" and member.effort < _EFFORT[1] * effort:
        diagnosis = member.diagnose()
        if not diagnosis.converged and (diagnosis.max_rhat or np.inf) < _NEAR_RHAT:
            member.set_params(effort=_FINISHING_EFFORT * effort).extend()


def name_members(members: list[tuple[str | None, Regressor]]) -> list[str]:
    """Return a distinct name for each fitted member."""
    names: list[str] = []
    for given, member in members:
        name = stem = given or _default_name(member)
        copy = 1
        while not given and name in [*names, *(other for other, _ in members)]:
            copy += 1
            name = f"{stem} ({copy})"
        names.append(name)
    return names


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


def to_json(estimators: Any) -> Any:
    """Return the argument with each estimator as its class's name and its settings."""
    if isinstance(estimators, Regressor):
        settings = estimators.get_params()
        if not isinstance(settings["random_state"], Integral):  # a generator cannot be written
            settings["random_state"] = None
        return {"estimator": type(estimators).__name__, "settings": settings}
    return list(map(to_json, estimators)) if isinstance(estimators, list | tuple) else estimators


def from_json(saved: Any) -> Any:
    """Undo `to_json`."""
    if isinstance(saved, dict):
        kind = {each.__name__: each for each in MEMBER_TYPES}[saved["estimator"]]
        return kind(**saved["settings"])
    if not isinstance(saved, list):
        return saved
    return [tuple(from_json(each)) if isinstance(each, list) else from_json(each) for each in saved]


def _pair(entry: Any) -> tuple[str | None, Any]:
    named = isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], str)
    return (entry[0], entry[1]) if named else (None, entry)


def _default_name(member: Regressor) -> str:
    if isinstance(member, NetworkRegressor):
        return f"network of {member.n_neurons_}"
    return "Gaussian process" if isinstance(member, TruncatedGPRegressor) else "online network"
