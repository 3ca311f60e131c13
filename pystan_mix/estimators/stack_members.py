"""What a stack's `estimators` argument means."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

from sklearn.base import clone, is_classifier

from pystan_mix.core.job import Job
from pystan_mix.core.rows import Rows
from pystan_mix.estimators.gp import TruncatedGPClassifier, TruncatedGPRegressor
from pystan_mix.estimators.jobs import arguments, new_job
from pystan_mix.estimators.network import NetworkClassifier, NetworkRegressor
from pystan_mix.estimators.online import OnlineNetworkRegressor
from pystan_mix.families.catalogue import support_asked
from pystan_mix.gp import fitting as gp
from pystan_mix.gp.family_choice import FamilyChoice, choose_family
from pystan_mix.gp.settings import Arguments
from pystan_mix.network import fitting as network
from pystan_mix.network.limits import check_network_size
from pystan_mix.online import fitting as online
from pystan_mix.settings import stream
from pystan_mix.stack.entries import as_pair, by_parameter_name, check_names
from pystan_mix.stack.fitting import Member
from pystan_mix.stack.recipe import Spec, automatic, spec_of
from pystan_mix.stack.weights import Score

MAX_MEMBERS = 50  # each is fitted, held out and saved whole
_KINDS = {
    "network": (NetworkRegressor, NetworkClassifier),
    "gp": (TruncatedGPRegressor, TruncatedGPClassifier),
}
_MODELS: dict[type, Any] = dict.fromkeys(_KINDS["network"], network)
_MODELS |= dict.fromkeys(_KINDS["gp"], gp) | {OnlineNetworkRegressor: online}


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
        width = isinstance(member, Integral) and not isinstance(member, bool) and int(member) > 0
        if not (width or isinstance(member, (*_MODELS,)) or repr(member) in ("'gp'", "'linear'")):
            raise ValueError(f"estimators holds {member!r}, which is not allowed: {cure}.")
    check_names(pairs)


def check_size(estimator: Any, n_rows: int, n_inputs: int) -> None:
    """Refuse a table that is too large for an estimator, or for a member of it."""
    if isinstance(estimator, TruncatedGPRegressor | TruncatedGPClassifier):
        Arguments.of(estimator.get_params()).check_table(n_rows, n_inputs)
    elif not isinstance(getattr(estimator, "estimators", None), list | tuple):
        check_network_size(n_rows, 1, n_inputs + 1)
    for member in by_parameter_name(getattr(estimator, "estimators", None)).values():
        if repr(member) != "'linear'":
            check_size(
                TruncatedGPRegressor() if repr(member) == "'gp'" else member, n_rows, n_inputs
            )


def to_fit(
    stack: Any, job: Job, table: Rows, n_inputs: int, scores: list[Score]
) -> tuple[Any, FamilyChoice | None]:
    """Return the members of a stack, and how their families were chosen, unless each has its own.

    An estimator keeps its own settings, but for the cores, the progress bars and a seed that it
    lacks. Only the others take the stack's family.
    """
    check_members(stack.estimators)
    pairs = [] if isinstance(stack.estimators, str) else [*map(as_pair, stack.estimators)]
    n_rows = len(table.labelled())
    for _, entry in pairs:  # now, rather than after the members before it are fitted
        if isinstance(entry, (*_MODELS,)):
            _check_estimator(entry, job, table)
    all_estimators = bool(pairs) and all(isinstance(entry, (*_MODELS,)) for _, entry in pairs)
    choice = None if all_estimators else choose_family(job, table)

    def members() -> Iterator[Member]:
        if choice and not pairs:
            for index, spec in enumerate(automatic(job.settings, choice, n_rows, n_inputs, scores)):
                yield _member(None, spec, job, table, index, 1)
        widths = sum(isinstance(entry, Integral) for _, entry in pairs)
        for index, (name, entry) in enumerate(pairs):
            if choice and not isinstance(entry, (*_MODELS,)):
                entry = spec_of(entry, job.settings, choice.mean.name, n_rows, widths)
            yield _member(name, entry, job, table, index, len(pairs) - index - 1)

    return members(), choice


def _model_of(estimator: Any) -> Any:
    return next(model for kind, model in _MODELS.items() if isinstance(estimator, kind))


def _check_estimator(member: Any, job: Job, table: Rows) -> None:
    """Refuse a member that is wrong in itself, or whose laws cannot be pooled with the others."""
    _model_of(member).check_settings(arguments(member))
    if job.labels:
        kind = "labels"
        suits = is_classifier(member)
    else:
        kind = support_asked(job.settings["family"], table).noun
        own = support_asked(getattr(member, "family", "normal"), table).noun
        suits = own == kind and not is_classifier(member)
    if not suits or (isinstance(member, OnlineNetworkRegressor) and table.extras):
        raise ValueError(
            f"estimators holds {member!r}, which cannot fit this stack's {kind}. Give the stack "
            "and its members families of one kind."
        )


def _member(name: str | None, entry: Any, job: Job, table: Rows, index: int, more: int) -> Member:
    if isinstance(entry, Spec):
        entry = _KINDS[entry.model][bool(job.labels)](**entry.settings)
    made = clone(entry)
    if made.random_state is None:
        made.random_state = int(stream(job.seed, index).integers(2**31))
    made.set_params(n_jobs=job.settings["n_jobs"], progress=job.settings["progress"])
    own = replace(new_job(made, table.inputs, job.target_name), labels=job.labels)
    return Member(name, own.settings, partial(_model_of(made).fit, own, checkpoint=None), more)
