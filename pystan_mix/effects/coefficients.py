"""A fit's coefficients and its groups' effects, on the link's scale and in the table's units."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pystan_mix.core.model import Placed
from pystan_mix.core.model_posterior import ModelPosterior
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.term import TermDraws
from pystan_mix.settings import check_fraction
from pystan_mix.tables.names import find_name
from pystan_mix.tables.target_scale import TargetScale
from pystan_mix.terms.groups import INTERCEPT, Groups

Named = dict[Any, np.ndarray]  # the draws of each line of a table
_MOST_DRAWS = 4000
_MOST_ROWS = 2000  # over which the flexible function is averaged, for the intercept


def coefficients(fit: Posterior, level: float) -> pd.DataFrame:
    """Return the intercept, the stated terms' slopes and sds, and the family's parameters."""
    return _table(fit, _coefficients_of, level).rename_axis("coefficient")


def group_effects(fit: Posterior, name: str | None, level: float) -> pd.DataFrame:
    """Return how far each group lies from the population, in its intercept and in any slopes."""
    names = grouping_names(fit)
    if not names:
        raise ValueError(
            "This fit has no group effects. Give `groups` to fit, or a formula with a term such as "
            "(1 | school)."
        )
    grouping = names[0] if name is None else find_name(names, str(name), "grouping")
    table = _table(fit, lambda model: _effects_of(model, grouping), level)
    return table.rename_axis([grouping, "term" if grouping != "term" else "effect"])


def grouping_names(fit: Posterior) -> list[str]:
    """Return those of the fit's group terms, such as "school" and "school:class"."""
    terms = [placed.term for model, _ in _models(fit) for placed in model.model.placed]
    return list(dict.fromkeys(term.name for term in terms if isinstance(term, Groups)))


def _models(fit: Posterior) -> list[tuple[ModelPosterior, float]]:
    """Return the models that have a say in the mean, with their weights, the heaviest first."""
    members = sorted(fit.contributors, key=lambda each: -each.weight)
    return [
        (each.model, each.weight)
        for each in members
        if each.weight and isinstance(each.model, ModelPosterior)
    ]


def _table(
    fit: Posterior, named_in: Callable[[ModelPosterior], Named], level: float
) -> pd.DataFrame:
    """Summarise the draws. A stack pools the members that have its heaviest one's lines."""
    check_fraction("level", level)
    members = [(model, weight, named_in(model)) for model, weight in _models(fit)]
    members = [member for member in members if member[2]]
    if not members:
        raise ValueError("This model has no coefficients. Use effect or contrast instead.")
    heaviest, _, first = members[0]
    draws = []
    weights = []
    for model, weight, named in members:
        if model.family == heaviest.family and named.keys() == first.keys():
            draws.append(np.array([np.ravel(named[name]) for name in first]))
            weights.append(np.full(draws[-1].shape[1], weight / draws[-1].shape[1]))
    pooled = np.hstack(draws)
    shares = np.concatenate(weights)
    shares /= shares.sum()
    mean = pooled @ shares
    tails = [(1 - level) / 2, (1 + level) / 2]
    lower, upper = np.quantile(pooled, tails, axis=1, method="inverted_cdf", weights=shares)
    unit = np.maximum(np.abs(pooled).max(axis=1), 1e-300)  # so that no square overflows
    sd = unit * np.sqrt(np.square((pooled - mean[:, None]) / unit[:, None]) @ shares)
    columns = {"mean": mean, "sd": sd, "lower": lower, "upper": upper}
    return pd.DataFrame(columns, index=pd.Index(list(first)))


def _coefficients_of(fit: ModelPosterior) -> Named:
    model = fit.model
    every = fit.every(_MOST_DRAWS)
    drawn = fit.term_draws(every)
    # The intercept is all that is not stated, averaged over the rows.
    rows = fit.observations.sample(_MOST_ROWS)
    design = model.design(rows)
    levels = fit.latent(rows, every).mean(axis=-1)
    for placed in model.placed:
        if placed.term.is_stated:
            columns = np.ravel(design.columns_of(placed).mean(axis=0))
            levels[placed.function] -= placed.share_of(*drawn).coefficients @ columns

    if _has_a_function_for_each_class(fit):
        levels -= levels.mean(axis=0)
    drawn = _identified(fit, drawn)

    named: Named = {}
    for function, purpose in enumerate(fit.family.functions):
        if purpose.modifies:
            continue
        lines = {INTERCEPT: _scale_of(fit, function).restore(levels[function])}
        unit = _scale_of(fit, function).spread
        for placed in model.placed:
            if placed.function == function:
                own = placed.share_of(*drawn)
                lines[INTERCEPT] = lines[INTERCEPT] + placed.term.intercept(own, unit)
                lines |= placed.term.quoted(own, unit)
        named |= {_of_function(fit, function, name): draws for name, draws in lines.items()}
    # A noise that varies is quoted at its typical row.
    _, given = fit.family.in_units(levels, model.given(drawn.values), fit.target)
    return named | {name: draws + np.zeros(levels[0].shape) for name, draws in given.items()}


def _effects_of(fit: ModelPosterior, grouping: str) -> Named:
    drawn = _identified(fit, fit.term_draws(fit.every(_MOST_DRAWS)))
    named: Named = {}
    for placed in fit.model.placed:
        if isinstance(placed.term, Groups) and placed.term.name == grouping:
            named |= _effects_of_term(fit, placed, placed.share_of(*drawn))
    return dict(sorted(named.items(), key=_order_of_groups(named)))


def _order_of_groups(named: Named) -> Callable[[Any], int]:
    """Keep a group's lines together, even if they come from two terms."""
    places = {label: place for place, label in enumerate(dict.fromkeys(key[0] for key in named))}
    return lambda item: places[item[0][0]]


def _effects_of_term(fit: ModelPosterior, placed: Placed, drawn: TermDraws) -> Named:
    term = placed.term
    assert isinstance(term, Groups)
    effects = term.effects(drawn, _scale_of(fit, placed.function).spread)
    codings: list[Any] = [fit.encoder.codings[name] for name in term.by]
    named: Named = {}
    for group, codes in enumerate(term.levels.astype(int)):
        labels = [coding.label(code) for coding, code in zip(codings, codes, strict=True)]
        label = labels[0] if len(labels) == 1 else ":".join(map(str, labels))
        for place, effect in enumerate(term.effect_names):
            named[label, _of_function(fit, placed.function, effect)] = effects[..., group, place]
    return named


def _scale_of(fit: ModelPosterior, function: int) -> TargetScale:
    """Only the first function is in units that the target sets."""
    return TargetScale(fit.target.name) if function else fit.target


def _has_a_function_for_each_class(fit: ModelPosterior) -> bool:
    return fit.family.outputs == fit.family.n_classes


def _identified(fit: ModelPosterior, drawn: TermDraws) -> TermDraws:
    """Take out what all the classes' coefficients share, of which the rows tell nothing."""
    if not _has_a_function_for_each_class(fit):
        return drawn
    by_class = np.array(np.split(drawn.coefficients, fit.family.outputs, axis=-1))
    return TermDraws(np.concatenate(by_class - by_class.mean(axis=0), axis=-1), drawn.values)


def _of_function(fit: ModelPosterior, function: int, name: str) -> str:
    """Put "zero" or the class before a name, if that has a function of its own."""
    purpose = fit.family.functions[function]
    if not purpose.is_main:
        return f"{purpose.name}: {name}"
    labels = fit.job.labels
    if labels is None or not _has_a_function_for_each_class(fit):
        return name
    return f"{labels.classes[function]}: {name}"
