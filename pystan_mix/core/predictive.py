"""The law of a new y at each row: a weighted mixture, with a component for each posterior draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp, ndtri

from pystan_mix.core.family import Family, Values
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
        each = np.full(f.shape[-1], 1 / f.shape[-1]) if weights is None else weights
        part = Part(family, f, given, each, doubt).with_arrays(np.atleast_2d)
        return cls((part,), even=weights is None)

    @classmethod
    def pool(cls, members: Sequence["Predictive"], shares: np.ndarray) -> Self:
        """Return the mixture of mixtures."""
        pairs = zip(members, shares, strict=True)
        return cls(tuple(replace(p, weights=s * p.weights) for m, s in pairs for p in m.parts))

    @classmethod
    def join(cls, blocks: Sequence["Predictive"]) -> Self:
        """Return the rows of several one-part mixtures, one after another."""
        parts = [block.parts[0] for block in blocks]

        def joined(pick: Callable[[Part], np.ndarray]) -> np.ndarray:
            whole = [pick(part) + np.zeros(part.f.shape[1:]) for part in parts]
            return np.concatenate(whole, axis=-2)

        given = {name: joined(lambda p, n=name: p.given[n]) for name in parts[0].given}  # type: ignore[misc]
        doubt = None if parts[0].doubt is None else joined(lambda p: np.asarray(p.doubt))
        return cls.of(
            parts[0].family, joined(lambda p: p.f), given, joined(lambda p: p.weights), doubt
        )

    def take(self, rows: np.ndarray) -> Self:
        """Return the mixtures of some rows."""

        def taken(values: np.ndarray) -> np.ndarray:
            return values if values.shape[-2] == 1 and len(self) > 1 else values[..., rows, :]

        return type(self)(tuple(part.with_arrays(taken) for part in self.parts))

    def resampled(self, count: int) -> Self:
        """Return a one-part mixture with `count` even components, chosen by their weights."""
        part, points = self.parts[0], (np.arange(count) + 0.5) / count
        ends = np.cumsum(np.broadcast_to(part.weights, part.f.shape[1:]), axis=1)
        picks = np.array([np.searchsorted(each[:-1], points) for each in ends]).reshape(
            len(ends), count
        )

        def picked(values: np.ndarray) -> np.ndarray:
            whole = np.broadcast_to(values, (*values.shape[:-2], *part.f.shape[1:]))
            return np.take_along_axis(
                whole, picks.reshape(*[1] * (whole.ndim - 2), *picks.shape), -1
            )

        found = part.with_arrays(picked)
        return self.of(part.family, found.f, found.given, doubt=found.doubt)

    def draw(self, rng: np.random.Generator, points: np.ndarray) -> np.ndarray:
        """Return a new y for each of `points` in (0, 1), which pick components: (row, point)."""
        weights = np.hstack([part.weights[0] for part in self.parts])
        picks, first = np.searchsorted(np.cumsum(weights)[:-1], points), 0
        found = np.empty((len(self), len(points)), int if self.discrete else float)
        for part in self.parts:
            own = (first <= picks) & (picks < first + part.f.shape[-1])
            some = part.with_arrays(partial(_components, picks[own] - first))
            found[:, own], first = (
                part.family.draw(rng, some.f, some.given),
                first + part.f.shape[-1],
            )
        return found

    def reweighted(self, weights: np.ndarray) -> Self:
        """Return a one-part mixture with other weights, (row, component)."""
        return type(self)((replace(self.parts[0], weights=weights),))

    def exposed(self, exposure: np.ndarray | None) -> Self:
        """Return the law of counts whose means are multiplied by each row's exposure."""
        if exposure is None:
            return self
        shift = log_exposure(exposure)[:, None]
        return replace(self, parts=tuple(replace(part, f=part.f + shift) for part in self.parts))

    def stretched(self, factor: Any) -> Self:
        """Return the law of mean + factor * (y - mean); for a positive y, the same of log y.

        The factor is a number, or one for each row.
        """
        if np.isscalar(factor) and factor == 1:
            return self
        mean, factor = self.mean()[:, None], np.reshape(factor, (-1, 1))

        def stretch(part: Part) -> Part:
            centre = mean
            if part.family.positive or part.anchored:
                weights = np.broadcast_to(part.weights, part.f[0].shape)
                centre = np.average(part.f[0], 1, weights, keepdims=True)
            doubt = None if part.doubt is None else factor * part.doubt
            given = {**part.given, "noise": factor * part.given["noise"]}
            return replace(part, f=centre + factor * (part.f - centre), given=given, doubt=doubt)

        return type(self)(tuple(map(stretch, self.parts)))

    @property
    def discrete(self) -> bool:
        return self.parts[0].family.kind != "measurement"

    def __len__(self) -> int:
        return self.parts[0].f.shape[1]

    def mean(self) -> np.ndarray:
        """Return the mean of y."""
        return self._average(lambda p: p.family.mean(p.f, p.given))

    def sd(self) -> np.ndarray:
        """Return the standard deviation of y."""
        centre = self.mean()[:, None]
        unit = self._average(lambda p: p.family.sd(p.f, p.given))[:, None]  # against overflow
        unit = np.maximum(unit, np.finfo(float).tiny)

        def squares(p: Part) -> np.ndarray:
            offsets, sds = p.family.mean(p.f, p.given) - centre, p.family.sd(p.f, p.given)
            return np.square(offsets / unit) + np.square(sds / unit)

        with np.errstate(over="ignore"):
            return unit[:, 0] * np.sqrt(self._average(squares))

    def log_density(self, y: np.ndarray, censored: np.ndarray | None = None) -> np.ndarray:
        """Return the log density of each row's y, or the log probability of its censored tail."""
        side = None if censored is None else censored[:, None]
        with np.errstate(divide="ignore"):
            terms = [
                p.family.log_likelihood(y[:, None], side, p.f, p.given) + np.log(p.weights)
                for p in self.parts
            ]
        return logsumexp(np.hstack(terms), axis=1)

    def probabilities(self) -> np.ndarray:
        """Return each class's probability, (row, class)."""
        each = ((p.family.probabilities(p.f, p.given), p.weights) for p in self.parts)
        return np.sum([np.einsum("krc,rc->rk", *pair) for pair in each], axis=0)

    def pit(self, y: np.ndarray, censored: np.ndarray | None = None) -> np.ndarray:
        """Return P(Y <= y), drawn within what a class, a count or a bound leaves open.

        That is uniform if the forecasts are right (Dunn & Smyth 1996).
        """
        high = low = self.tail(y)
        if self.discrete:
            low = self.tail(y - 1)
        if censored is not None:
            low, high = np.where(censored < 0, 0, low), np.where(censored > 0, 1, high)
        return low + (high - low) * stream(0, _PIT_STREAM).random(len(y))

    def tail(self, y: np.ndarray, upper: bool = False) -> np.ndarray:
        """Return P(Y <= y) or, if `upper`, P(Y > y)."""
        return self._average(lambda p: p.family.tail(y[:, None], p.f, p.given, upper))

    def interval(self, level: float, of: str = "observation") -> np.ndarray:
        """Return the equal-tailed interval of y, or of its "mean", as (row, 2)."""
        tail, law = (1 - level) / 2, self
        if of == "mean" and all(part.doubt is None for part in self.parts):
            means = np.hstack([p.family.mean(p.f, p.given) for p in self.parts])
            weights = np.hstack([p.weights[0] for p in self.parts])
            how: Any = {} if self.even else {"method": "inverted_cdf", "weights": weights}
            return np.quantile(means, [tail, 1 - tail], axis=1, **how).T
        if of == "mean":
            law = type(self)(tuple(map(_without_noise, self.parts)))
        return np.column_stack([law.quantile(tail), law.quantile(tail, upper=True)])

    def quantile(self, tail: float, upper: bool = False) -> np.ndarray:
        """Find the y with so much in that tail, by Newton's method on the probit scale.

        On that scale the distribution function is nearly linear. Each row stops by itself.
        """
        if self.discrete:
            return self._whole_quantile(tail, upper)
        if all(part.family.of_logarithm for part in self.parts):
            logs = (replace(p, family=p.family.of_logarithm or p.family) for p in self.parts)
            return np.exp(np.clip(type(self)(tuple(logs)).quantile(tail, upper), -700, 700))
        sign, law, scale = -1 if upper else 1, self, self.sd()
        target = sign * ndtri(tail)
        own = np.hstack([p.family.quantile(tail, p.f, p.given, upper) for p in self.parts])
        low, high = own.min(axis=1), own.max(axis=1)
        answer = np.clip(self.mean() + target * scale, low, high)
        rows = np.arange(len(answer))
        for _ in range(100):
            at = answer[rows]
            with np.errstate(all="ignore"):
                probit = sign * ndtri(law.tail(at, upper))
                slope = np.sqrt(2 * np.pi) * law.density(at) * np.exp(0.5 * probit**2)
                newton = at - (probit - target) / slope
            low, high = np.where(probit < target, at, low), np.where(probit < target, high, at)
            inside = (newton >= low) & (newton <= high)
            answer[rows] = np.where(inside, newton, low / 2 + high / 2)
            # Convergence is quadratic, so the step from within 1e-4 ends within about 1e-8.
            close = inside & (np.abs(probit - target) < 1e-4)
            going = ~close & (high - low > 1e-13 * scale[rows])
            if not going.any():
                break
            if not going.all():
                rows, low, high, law = rows[going], low[going], high[going], law.take(going)
        return answer

    def _whole_quantile(self, tail: float, upper: bool) -> np.ndarray:
        """Bisect for the least count that reaches the probability, within Cantelli's bounds."""
        below, mean, sd = 1 - tail if upper else tail, self.mean(), self.sd()
        low = np.ceil(np.maximum(mean - sd * np.sqrt((1 - below) / below), 0)) - 2
        high = np.minimum(np.ceil(mean + sd * np.sqrt(below / (1 - below))), 2.0**52)
        while len(rows := np.flatnonzero(high - low > 1)):
            ends = low[rows] + 3, high[rows] + 3
            middle = np.clip(np.round(np.sqrt(ends[0] * ends[1])), ends[0] + 1, ends[1] - 1) - 3
            found = self.take(rows).tail(middle, upper)
            reached = found <= tail if upper else found >= tail
            high[rows[reached]], low[rows[~reached]] = middle[reached], middle[~reached]
        return high

    def density(self, y: np.ndarray) -> np.ndarray:
        """Return the density of each row's y, which may underflow."""
        return self._average(lambda p: np.exp(p.family.log_density(y[:, None], p.f, p.given)))

    def _average(self, values: Callable[[Part], np.ndarray]) -> np.ndarray:
        return np.sum([np.einsum("rc,rc->r", values(p), p.weights) for p in self.parts], axis=0)


def log_exposure(exposure: np.ndarray) -> np.ndarray:
    """Return its logarithm. That of zero is finite, and yet leaves a mean of exactly zero."""
    return np.log(exposure, out=np.full(len(exposure), -2000.0), where=exposure > 0)


def _components(picks: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values[..., np.minimum(picks, values.shape[-1] - 1)]  # one may stand for them all


def _without_noise(part: Part) -> Part:
    """Return the law of the mean of y. Without a doubt, that is a point for all but division."""
    f = part.f
    doubt = np.maximum(1e-13 * part.given["noise"], 0 if part.doubt is None else part.doubt)
    if part.family.of_logarithm:
        half_variance = np.log(part.family.mean(np.zeros_like(f), part.given))  # it may be capped
        f = f + np.maximum(half_variance - np.square(doubt) / 2, 0)
    return replace(part, f=f, given={**part.given, "noise": doubt})
