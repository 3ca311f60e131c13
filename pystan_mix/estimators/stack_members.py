"""What a stack's `estimators` argument means."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

from sklearn.base import clone, is_classifier

from pystan_mix.core.family import Family
from pystan_mix.core.job import Job
from pystan_mix.core.rows import Rows
from pystan_mix.estimators.gp import TruncatedGPClassifier, TruncatedGPRegressor
from pystan_mix.estimators.jobs import arguments, new_job
from pystan_mix.estimators.network import NetworkClassifier, NetworkRegressor
from pystan_mix.estimators.online import OnlineNetworkRegressor
from pystan_mix.estimators.trees import TreesClassifier, TreesRegressor
from pystan_mix.families.catalogue import candidates
from pystan_mix.families.normal import NORMAL
from pystan_mix.gp import fitting as gp_fitting
from pystan_mix.gp.family_choice import FamilyChoice, choose_family, settled
from pystan_mix.gp.settings import Arguments
from pystan_mix.network import fitting as network_fitting
from pystan_mix.network.limits import check_network_size
from pystan_mix.online import fitting as online_fitting
from pystan_mix.settings import stream
from pystan_mix.stack.entries import Pair, as_pair, by_parameter_name, check_names
from pystan_mix.stack.fitting import Member
from pystan_mix.stack.promise import HeldOut
from pystan_mix.stack.recipe import Situation, Spec, automatic, spec_of
from pystan_mix.trees import fitting as trees_fitting

MAX_MEMBERS = 50  # Each is fitted, held out and saved whole.
# A member may be given as one of these, in place of an estimator or a network's width.
_WORDS = ("gp", "linear")
# These are the estimators that may be members, each with the module that fits it.
_FITTING: dict[type, Any] = {
    NetworkRegressor: network_fitting,
    NetworkClassifier: network_fitting,
    TruncatedGPRegressor: gp_fitting,
    TruncatedGPClassifier: gp_fitting,
    OnlineNetworkRegressor: online_fitting,
    TreesRegressor: trees_fitting,
    TreesClassifier: trees_fitting,
}
# These turn the model that a `Spec` names into an estimator.
_REGRESSORS = {"network": NetworkRegressor, "gp": TruncatedGPRegressor, "trees": TreesRegressor}
_CLASSIFIERS = {"network": NetworkClassifier, "gp": TruncatedGPClassifier, "trees": TreesClassifier}


def fitting_module(estimator: Any) -> Any:
    """Return the module with `fit` and `check_settings` for any estimator but a stack."""
    return next(module for kind, module in _FITTING.items() if isinstance(estimator, kind))


def check_members(estimators: Any) -> None:
    """Accept "auto", or a list of members, each alone or in a (name, member) pair."""
    if isinstance(estimators, str) and estimators == "auto":
        return
    cure = (
        "use 'auto', or a list of networks' widths, 'gp', 'linear' and pystan-mix estimators "
        "other than stacks, each alone or in a (name, member) pair"
    )
    if not isinstance(estimators, list | tuple) or not estimators:
        raise ValueError(f"estimators={estimators!r} is not allowed: {cure}.")
    if len(estimators) > MAX_MEMBERS:
        raise ValueError(f"{len(estimators):,} estimators are past the limit of {MAX_MEMBERS}.")
    pairs = [as_pair(entry) for entry in estimators]
    for _, member in pairs:
        if not (_is_width(member) or _is_word(member) or _is_estimator(member)):
            raise ValueError(f"estimators holds {member!r}, which is not allowed: {cure}.")
    if all(_is_trees(pair.member) for pair in pairs):
        raise ValueError(
            "estimators holds only trees, which have no posterior. Add 'gp' or 'linear'."
        )
    check_names(pairs)


def _is_width(member: Any) -> bool:
    return isinstance(member, Integral) and not isinstance(member, bool) and int(member) > 0


def _is_word(member: Any) -> bool:
    return isinstance(member, str) and member in _WORDS


def _is_trees(member: Any) -> bool:
    return isinstance(member, TreesRegressor | TreesClassifier)


def _is_estimator(member: Any) -> bool:
    return isinstance(member, tuple(_FITTING))


def check_size(estimator: Any, n_rows: int, n_inputs: int) -> None:
    """Refuse a table that is too large for an estimator, or for a member of it."""
    members = getattr(estimator, "estimators", None)
    if isinstance(members, list | tuple):
        for member in by_parameter_name(members).values():
            if not _is_word(member):
                check_size(member, n_rows, n_inputs)
            elif member == "gp":
                check_size(TruncatedGPRegressor(), n_rows, n_inputs)
    elif isinstance(estimator, TruncatedGPRegressor | TruncatedGPClassifier):
        Arguments.of(estimator.get_params()).check_table(n_rows, n_inputs)
    else:
        # The width may not be settled yet, so this is the limit of the narrowest network.
        check_network_size(n_rows, 1, n_inputs + 1)


def to_fit(
    stack: Any, job: Job, table: Rows, n_inputs: int, held_out: list[HeldOut]
) -> tuple[Any, FamilyChoice]:
    """Return the members of a stack, and how their families were chosen.

    An estimator keeps its own settings, but for the cores, the progress bars and a seed that it
    lacks. Only the others take the stack's family.
    """
    check_members(stack.estimators)
    n_rows = len(table.labelled())
    if isinstance(stack.estimators, str):  # It is "auto".
        auto_choice = choose_family(job, table)
        is_series = table.time is not None and table.structure.formula is None
        suits_trees = trees_fitting.can_fit(table)
        situation = Situation(job.settings, auto_choice, n_rows, n_inputs, is_series, suits_trees)
        return _automatic_members(automatic(situation, held_out), job, table), auto_choice

    pairs = [as_pair(entry) for entry in stack.estimators]
    estimators = [pair.member for pair in pairs if _is_estimator(pair.member)]
    # They are checked now, rather than after the members before them have been fitted.
    own_family = None
    for estimator in estimators:
        families = _families_of(estimator, job, table)
        if len(families) == 1:
            (own_family,) = families
            job = replace(job, pooled_with=own_family.support)
    candidates(job, table)  # This refuses a family of the stack's that is of another kind.
    if own_family and len(estimators) == len(pairs):
        choice = settled(own_family, "Each member has its own.")
    else:
        choice = choose_family(job, table)
    job = replace(job, pooled_with=choice.density.support)
    return _listed_members(pairs, choice, job, table, n_rows), choice


def _automatic_members(specs: Iterable[Spec], job: Job, table: Rows) -> Iterator[Member]:
    """Yield them one at a time, since each is chosen by the forecasts of those before it."""
    job = replace(job, has_propensities=True)
    for index, spec in enumerate(specs):
        estimator = _estimator_for(spec, job)
        if spec.model == "trees":  # Their own folds are then the stack's, and serve twice.
            estimator.random_state = job.seed
        # How many follow is not known, only that some may.
        yield _member(None, estimator, job, table, index, n_following=1)


def _listed_members(
    pairs: list[Pair], choice: FamilyChoice, job: Job, table: Rows, n_rows: int
) -> Iterator[Member]:
    n_widths = sum(_is_width(pair.member) for pair in pairs)
    for index, (name, member) in enumerate(pairs):
        if not _is_estimator(member):
            spec = spec_of(
                member,
                job.settings,
                choice.mean.name,
                n_rows,
                n_widths,
                **choice.settings_for_zeros,
            )
            member = _estimator_for(spec, job)
        yield _member(name, member, job, table, index, n_following=len(pairs) - index - 1)


def _families_of(member: Any, job: Job, table: Rows) -> list[Family]:
    """Return those that it may have. Refuse it if it is wrong in itself, or beside the others."""
    fitting_module(member).check_settings(arguments(member))
    is_online = isinstance(member, OnlineNetworkRegressor)
    has_other_kind = bool(job.pooled_with and not NORMAL.support.pools_with(job.pooled_with))
    if is_classifier(member) != bool(job.labels) or (
        is_online and (table.extras or has_other_kind)
    ):
        raise ValueError(
            f"estimators holds {member!r}, which cannot fit this stack's rows. Give the stack and "
            "its members families of one kind."
        )
    if is_online:
        return [NORMAL]
    if isinstance(member, TreesClassifier):
        return []  # They take the classes as they come.
    families, _ = candidates(_job_of(clone(member).set_params(random_state=0), job, table), table)
    return families


def _job_of(estimator: Any, stack_job: Job, table: Rows) -> Job:
    job = new_job(estimator, table.inputs, stack_job.target_name)
    return replace(
        job,
        labels=stack_job.labels,
        pooled_with=stack_job.pooled_with,
        has_propensities=stack_job.has_propensities,
    )


def _estimator_for(spec: Spec, job: Job) -> Any:
    classes = _CLASSIFIERS if job.labels else _REGRESSORS
    return classes[spec.model](**spec.settings)


def _member(
    name: str | None, estimator: Any, stack_job: Job, table: Rows, index: int, n_following: int
) -> Member:
    """Return the member that fits a copy of `estimator`, so that the user's own is untouched."""
    estimator = clone(estimator)
    if estimator.random_state is None:
        estimator.random_state = int(stream(stack_job.seed, index).integers(2**31))
    settings = stack_job.settings
    estimator.set_params(n_jobs=settings["n_jobs"], progress=settings["progress"])
    job = _job_of(estimator, stack_job, table)
    fit = partial(fitting_module(estimator).fit, job, checkpoint=None)
    return Member(name, job.settings, fit, more=n_following)
