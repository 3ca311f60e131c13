"""The law of a new y at each row: a weighted mixture, with a component for each posterior draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from pystan_mix.core.family import Family, Values
from pystan_mix.core.quantiles import newton_quantile, quantile_beside_atoms, whole_quantile
from pystan_mix.settings import stream

_PIT_STREAM = 2**31 + 4  # not the plain seed 0, from which a simulated table may well come


@dataclass(frozen=True, eq=False)
class Part:
    """Components of one family. Arrays end in (row, component), or (1, component) if shared."""

    family: Family
    f: np.ndarray  # (output, row, component)
    given: Values
    weights: np.ndarray  # for each row, they sum to 1 over all the parts
    # A closed form knows f only to within this sd, which is counted in the noise too.
    doubt: np.ndarray | None = None
    anchored: bool = False  # whether a stretch of the mixture leaves this part's own mean in place

    @property
    def shape(self) -> tuple[int, ...]:
        """(row, component)."""
        return self.f.shape[1:]

    @property
    def n_components(self) -> int:
        return self.f.shape[-1]

    def means(self) -> np.ndarray:
        return self.family.mean(self.f, self.given)

    def sds(self) -> np.ndarray:
        return self.family.sd(self.f, self.given)

    def log_likelihood(self, y: np.ndarray, censored: np.ndarray | None = None) -> np.ndarray:
        """Return that of each row's y under each component."""
        sides = None if censored is None else censored[:, None]
        return self.family.log_likelihood(y[:, None], sides, self.f, self.given)

    def stretched(self, factors: np.ndarray, mean: np.ndarray) -> Self:
        """Return the part stretched about the mixture's mean or, if it must be, about its own f."""
        family = self.family
        wider = replace(
            self,
            given=family.with_noise(self.given, factors * family.noise_of(self.given)),
            doubt=None if self.doubt is None else factors * self.doubt,
        )
        if np.isfinite(family.support.highest):  # between two bounds, only the noise can give way
            return wider
        centre = mean
        if family.support.positive or self.anchored:
            weights = np.broadcast_to(self.weights, self.shape)
            centre = np.average(self.f[0], 1, weights, keepdims=True)
        return wider.with_first(centre + factors * (self.f[0] - centre))

    def with_first(self, values: np.ndarray) -> Self:
        """Return the part with other values of its first function."""
        return replace(self, f=np.concatenate([values[None], self.f[1:]]))

    def capped_means(self, limit: float) -> np.ndarray:
        """Return the mean of min(y, limit) under each component."""
        beyond = self.family.tail(np.array(limit), self.f, self.given, upper=True)
        return self.family.mean_below(limit, self.f, self.given) + limit * beyond

    def law_of_mean(self) -> Self:
        """Return the law of the mean of y. Without a doubt, that is all but a point."""
        family = self.family
        doubt = 0 if self.doubt is None else self.doubt
        doubt = np.maximum(1e-13 * family.noise_of(self.given), doubt)
        narrow = replace(self, given=family.with_noise(self.given, doubt))
        if not family.support.positive:
            return narrow
        # The noise of a positive y may have a part in its mean, which f must then make up.
        origin = np.zeros_like(self.f)
        factors = family.mean(origin, self.given) / family.mean(origin, narrow.given)
        return replace(narrow, f=self.f + np.log(factors))

    def with_arrays(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Return the part with `change` applied to each of its arrays."""
        given = {name: change(values) for name, values in self.given.items()}
        doubt = None if self.doubt is None else change(self.doubt)
        return replace(
            self, f=change(self.f), given=given, weights=change(self.weights), doubt=doubt
        )


@dataclass(frozen=True, eq=False)
class Predictive:
    """A mixture for each row, in the units of y. No row's answer depends on the other rows."""

    parts: tuple[Part, ...]
    even: bool = False  # the components are equally weighted draws, between which one interpolates

    @classmethod
    def of(
        cls,
        family: Family,
        f: np.ndarray,
        given: Values,
        weights: np.ndarray | None = None,
        doubt: np.ndarray | None = None,
    ) -> Self:
        """Return a mixture of one family; without `weights`, an even one."""
        even = weights is None
        if weights is None:
            weights = np.full(f.shape[-1], 1 / f.shape[-1])
        part = Part(family, f, given, weights, doubt).with_arrays(np.atleast_2d)
        return cls((part,), even)

    @classmethod
    def pool(cls, members: Sequence["Predictive"], shares: np.ndarray) -> Self:
        """Return the mixture of mixtures."""
        parts = [
            replace(part, weights=share * part.weights)
            for member, share in zip(members, shares, strict=True)
            for part in member.parts
        ]
        return cls(tuple(parts))

    @classmethod
    def join(cls, blocks: Sequence["Predictive"]) -> Self:
        """Return the rows of several one-part mixtures, one after another."""
        parts = [block.parts[0] for block in blocks]

        def joined(arrays: list[Any]) -> np.ndarray:
            """What the components share stays shared, so that work on it is done once."""
            width = max(array.shape[-1] for array in arrays)
            pairs = zip(arrays, blocks, strict=True)
            return np.concatenate([array + np.zeros((len(own), width)) for array, own in pairs], -2)

        first = parts[0]
        f = joined([part.f for part in parts])
        given = {name: joined([part.given[name] for part in parts]) for name in first.given}
        weights = joined([part.weights for part in parts])
        doubt = None if first.doubt is None else joined([part.doubt for part in parts])
        return cls.of(first.family, f, given, weights, doubt)

    def take(self, rows: np.ndarray) -> Self:
        """Return the mixtures of some rows."""

        def taken(values: np.ndarray) -> np.ndarray:
            is_shared = values.shape[-2] == 1 and len(self) > 1
            return values if is_shared else values[..., rows, :]

        return type(self)(tuple(part.with_arrays(taken) for part in self.parts))

    def resampled(self, count: int) -> Self:
        """Return a one-part mixture with `count` even components, chosen by their weights."""
        part = self.parts[0]
        points = (np.arange(count) + 0.5) / count
        picks = np.empty((len(self), count), int)
        for row, ends in enumerate(np.cumsum(np.broadcast_to(part.weights, part.shape), axis=1)):
            picks[row] = np.searchsorted(ends[:-1], points)

        def picked(values: np.ndarray) -> np.ndarray:
            leading = values.shape[:-2]
            whole = np.broadcast_to(values, (*leading, *part.shape))
            return np.take_along_axis(whole, np.broadcast_to(picks, (*leading, *picks.shape)), -1)

        even = part.with_arrays(picked)
        return self.of(part.family, even.f, even.given, doubt=even.doubt)

    def thinned(self, every: int) -> Self:
        """Return an even mixture with only every `every`-th of its draws."""
        part = self.parts[0].with_arrays(lambda values: values[..., ::every])
        return self.of(part.family, part.f, part.given, doubt=part.doubt)

    def draw(self, rng: np.random.Generator, points: np.ndarray) -> np.ndarray:
        """Return a new y for each of `points` in (0, 1), which pick components: (row, point)."""
        weights = np.hstack([part.weights[0] for part in self.parts])
        picks = np.searchsorted(np.cumsum(weights)[:-1], points)
        y = np.empty((len(self), len(points)), int if self.discrete else float)
        first = 0
        for part in self.parts:
            is_own = (first <= picks) & (picks < first + part.n_components)
            picked = part.with_arrays(partial(_components, picks[is_own] - first))
            y[:, is_own] = part.family.draw(rng, picked.f, picked.given)
            first += part.n_components
        return y

    def reweighted(self, weights: np.ndarray) -> Self:
        """Return a one-part mixture with other weights, (row, component)."""
        return type(self)((replace(self.parts[0], weights=weights),))

    def stretched(self, factor: Any) -> Self:
        """Return the law of mean + factor * (y - mean); for a positive y, the same of log y.

        The factor is a number, or one for each row.
        """
        if np.isscalar(factor) and factor == 1:
            return self
        mean = self.mean()[:, None]
        factors = np.reshape(factor, (-1, 1))
        return type(self)(tuple(part.stretched(factors, mean) for part in self.parts))

    @property
    def family(self) -> Family:
        """That of the first part. The others' laws are of the same kind of y."""
        return self.parts[0].family

    @property
    def discrete(self) -> bool:
        return self.family.support.discrete

    def __len__(self) -> int:
        return self.parts[0].f.shape[1]

    def mean(self) -> np.ndarray:
        """Return the mean of y."""
        return self.average(Part.means)

    def capped_mean(self, limit: float) -> np.ndarray:
        """Return the mean of min(y, limit)."""
        return self.average(lambda part: part.capped_means(limit))

    def sd(self) -> np.ndarray:
        """Return the standard deviation of y."""
        centre = self.mean()[:, None]
        # In units of a typical component's sd, against overflow.
        unit = np.maximum(self.average(Part.sds)[:, None], np.finfo(float).tiny)

        def squares(part: Part) -> np.ndarray:
            return np.square((part.means() - centre) / unit) + np.square(part.sds() / unit)

        with np.errstate(over="ignore"):
            return unit[:, 0] * np.sqrt(self.average(squares))

    def log_density(self, y: np.ndarray, censored: np.ndarray | None = None) -> np.ndarray:
        """Return the log density of each row's y, or the log probability of its censored tail."""
        with np.errstate(divide="ignore"):
            logs = [part.log_likelihood(y, censored) + np.log(part.weights) for part in self.parts]
            joined = np.hstack(logs)
            # This is a hot path, on which SciPy's logsumexp has too much overhead.
            highest = np.nan_to_num(joined.max(axis=1), nan=np.nan, posinf=0, neginf=0)
            return highest + np.log(np.exp(joined - highest[:, None]).sum(axis=1))

    def density(self, y: np.ndarray) -> np.ndarray:
        """Return the density of each row's y, which may underflow."""
        return self.average(lambda part: np.exp(part.log_likelihood(y)))

    def probabilities(self) -> np.ndarray:
        """Return each class's probability, (row, class)."""
        by_part = [
            np.einsum("krc,rc->rk", part.family.probabilities(part.f, part.given), part.weights)
            for part in self.parts
        ]
        return np.sum(by_part, axis=0)

    def pit(self, y: np.ndarray, censored: np.ndarray | None = None) -> np.ndarray:
        """Return P(Y <= y), drawn within what a class, a count, an atom or a bound leaves open.

        That is uniform if the forecasts are right (Dunn & Smyth 1996).
        """
        high = self.tail(y)
        low = self.tail(y - 1) if self.discrete else high - self.atom(y)
        if censored is not None:
            low = np.where(censored < 0, 0, low)
            high = np.where(censored > 0, 1, high)
        # The draws are spread evenly, or the bad luck of this one stream would strike every table.
        is_open = high > low
        ranks = stream(0, _PIT_STREAM).random(len(y))[is_open].argsort().argsort()
        shares = np.zeros(len(y))
        shares[is_open] = (ranks + 0.5) / len(ranks)
        return low + (high - low) * shares

    def atom(self, y: np.ndarray) -> np.ndarray | float:
        """Return the probability of exactly y, under a law that is otherwise a density."""
        atoms = self.family.support.atoms
        return np.where(np.isin(y, atoms), self.density(y), 0) if atoms else 0.0

    def tail(self, y: np.ndarray, upper: bool = False) -> np.ndarray:
        """Return P(Y <= y) or, if `upper`, P(Y > y)."""
        return self.average(lambda part: part.family.tail(y[:, None], part.f, part.given, upper))

    def interval(self, level: float, of: str = "observation") -> np.ndarray:
        """Return the equal-tailed interval of y, or of its "mean", as (row, 2)."""
        tail = (1 - level) / 2
        if of == "observation":
            return np.column_stack([self.quantile(tail), self.quantile(tail, upper=True)])
        if any(part.doubt is not None for part in self.parts):
            return type(self)(tuple(part.law_of_mean() for part in self.parts)).interval(level)
        means = np.hstack([part.means() for part in self.parts])
        if self.even:
            return np.quantile(means, [tail, 1 - tail], axis=1).T
        weights = np.hstack([part.weights[0] for part in self.parts])
        return np.quantile(means, [tail, 1 - tail], 1, method="inverted_cdf", weights=weights).T

    def quantile_at(self, probability: float) -> np.ndarray:
        """Find it from the nearer tail, where a small probability keeps its digits."""
        if probability > 0.5:
            return self.quantile(1 - probability, upper=True)
        return self.quantile(probability)

    def quantile(self, tail: float, upper: bool = False) -> np.ndarray:
        """Return the y that has so much in that tail."""
        if self.discrete:
            return whole_quantile(self, tail, upper)
        if self.family.support.atoms:
            return quantile_beside_atoms(self, tail, upper)
        if not all(part.family.of_logarithm for part in self.parts):
            return newton_quantile(self, tail, upper)
        of_logs = [replace(part, family=part.family.of_logarithm) for part in self.parts]  # type: ignore[arg-type]
        return np.exp(np.clip(type(self)(tuple(of_logs)).quantile(tail, upper), -700, 700))

    def average(self, values: Callable[[Part], np.ndarray]) -> np.ndarray:
        """Return each row's weighted average of some values of its components."""
        by_part = [np.einsum("rc,rc->r", values(part), part.weights) for part in self.parts]
        return np.sum(by_part, axis=0)


def _components(picks: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values[..., np.minimum(picks, values.shape[-1] - 1)]  # one may stand for them all
