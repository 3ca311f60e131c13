"""What an effect is of: the mean of y, its mean up to a horizon, a chance, or a quantile."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from pystan_mix.core.posterior import Posterior
from pystan_mix.core.predictive import Part, Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.settings import check_fraction
from pystan_mix.words import number


class Mean:
    """The base of the estimands, and the usual one. Each has a value for every row."""

    def words(self, target: str) -> str:
        """Name it in a sentence, or on an axis."""
        return target

    def ceiling(self, fit: Posterior) -> float:
        """Return a value that it cannot pass. Successes are those of a single trial."""
        is_chance = fit.job.labels or "trials" in fit.family.accepts
        return 1 if is_chance else fit.family.support.highest

    def draws(self, fit: Posterior, rows: Rows, every: int) -> np.ndarray:
        """Return its value at each row, (draw, row, class), with one class unless over two."""
        return np.atleast_3d(np.concatenate(fit.mean_draws(rows, every)))

    def predictions(self, fit: Posterior, rows: Rows) -> np.ndarray:
        """Return the posterior mean of that, (row, ...), free of Monte Carlo error."""
        return fit.means(rows)


class _OfLaw(Mean):
    """The mean of some function of y."""

    def of_part(self, part: Part) -> np.ndarray:
        """Return it under each component, (row, component)."""
        raise NotImplementedError

    def draws(self, fit: Posterior, rows: Rows, every: int) -> np.ndarray:
        def at_each_row(blocks: Iterable[Predictive]) -> np.ndarray:
            return np.concatenate([self.of_part(block.parts[0]) for block in blocks]).T

        return fit.summary_draws(rows, at_each_row, every)[..., None]

    def predictions(self, fit: Posterior, rows: Rows) -> np.ndarray:
        return fit.by_blocks(rows, lambda law, _: law.average(self.of_part))


@dataclass(frozen=True)
class Capped(_OfLaw):
    """The mean of min(y, horizon), which for times is the restricted mean survival time."""

    horizon: float

    def words(self, target: str) -> str:
        return f"{target}, counted up to {number(self.horizon)}"

    def ceiling(self, fit: Posterior) -> float:
        return self.horizon

    def of_part(self, part: Part) -> np.ndarray:
        return part.capped_means(self.horizon)


@dataclass(frozen=True)
class Above(_OfLaw):
    """The chance that y is above a threshold."""

    threshold: float

    def words(self, target: str) -> str:
        return f"P({target} > {number(self.threshold)})"

    def ceiling(self, fit: Posterior) -> float:
        return 1

    def of_part(self, part: Part) -> np.ndarray:
        return part.family.tail(np.array(self.threshold), part.f, part.given, upper=True)


@dataclass(frozen=True)
class Quantile:
    """A quantile of y among all the rows together, as a Kaplan-Meier curve would show it.

    It is no average of the rows' own quantiles, so it has no value for a single row.
    """

    probability: float

    def words(self, target: str) -> str:
        return f"the {self.probability:g} quantile of {target}"

    def draws(self, fit: Posterior, rows: Rows, every: int) -> np.ndarray:
        """Return it for some weighted rows, (draw, 1)."""

        def of_each_draw(blocks: Iterable[Predictive]) -> np.ndarray:
            parts = []
            for block, shares in _with_shares(blocks, rows):
                # The draws take the place of rows, and the rows that of components.
                turned = block.parts[0].with_arrays(lambda values: values.mT)
                parts.append(replace(turned, weights=shares[None]))
            return Predictive(tuple(parts)).quantile_at(self.probability)

        return fit.summary_draws(rows, of_each_draw, every)[:, None]

    def prediction(self, fit: Posterior, rows: Rows) -> np.ndarray:
        """Return it under the rows' predictive laws, (1,)."""
        blocks = map(fit.predictor(), map(rows.take, rows.blocks(fit.block_rows)))
        parts = [
            _as_one_row(replace(part, weights=shares[:, None] * part.weights))
            for block, shares in _with_shares(blocks, rows)
            for part in block.parts
        ]
        return Predictive(tuple(parts)).quantile_at(self.probability)


Estimand = Mean | Quantile


def estimand_of(
    fit: Posterior, quantile: Any = None, above: Any = None, horizon: Any = None
) -> Estimand:
    """Return the one that is asked for. Censored times are by default counted only as followed."""
    asked = {"quantile": quantile, "above": above, "horizon": horizon}
    asked = {name: value for name, value in asked.items() if value is not None}
    if len(asked) > 1:
        raise ValueError(f"{' and '.join(asked)} each say what the answer is of. Give only one.")
    for name, value in asked.items():
        if fit.job.labels:
            raise ValueError(f"{name} is for numbers, and this fit predicts labels. Leave it out.")
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and (np.isfinite(value) or (name, value) == ("horizon", np.inf))):
            raise ValueError(f"{name}={value!r} is not allowed: use one finite number.")
    if quantile is not None:
        check_fraction("quantile", quantile)
        return Quantile(float(quantile))
    if above is not None:
        return Above(float(above))
    if horizon is None:
        horizon = fit.observations.follow_up
    return Mean() if horizon in (None, np.inf) else Capped(float(horizon))


def name_of_effects(fit: Posterior, estimand: Estimand | None = None) -> str:
    """Name what effects are of, in the table's own words: by default, what a report shows."""
    classes = fit.job.labels.classes if fit.job.labels else []
    if len(classes) == 2:
        return f"P({classes[1]})"
    if classes:
        return "probability"
    name = fit.target.name
    if fit.observations.exposure is not None:
        name += " per exposure"
    if fit.observations.trials is not None:
        name += " per trial"
    return (estimand or estimand_of(fit)).words(name)


def _with_shares(
    blocks: Iterable[Predictive], rows: Rows
) -> Iterable[tuple[Predictive, np.ndarray]]:
    """Give the laws of consecutive blocks, each with its rows' shares of all the weight."""
    shares = np.asarray(rows.weights) / np.sum(np.asarray(rows.weights))
    first = 0
    for block in blocks:
        yield block, shares[first : first + len(block)]
        first += len(block)


def _as_one_row(part: Part) -> Part:
    """Return the part in which every row's components belong to a single row."""

    def flattened(values: np.ndarray) -> np.ndarray:
        leading = values.shape[:-2]
        if values.size == 1:
            return values
        return np.broadcast_to(values, (*leading, *part.shape)).reshape(*leading, 1, -1)

    return part.with_arrays(flattened)
