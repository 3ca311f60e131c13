"""A weighted mixture of its members' predictive laws."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from pystan_mix.core.findings import AT_ESTIMATES, Diagnosis, Finding, added, interrupted
from pystan_mix.core.held_out import Checked
from pystan_mix.core.job import Settings
from pystan_mix.core.observations import Observations
from pystan_mix.core.parameters import arrays
from pystan_mix.core.posterior import Posterior, Predictor
from pystan_mix.core.predictive import Part
from pystan_mix.diagnostics.calibration import inside
from pystan_mix.diagnostics.stored import stored_check
from pystan_mix.families.catalogue import family_named
from pystan_mix.settings import stream
from pystan_mix.stack.pooling import Pooling, is_closed_form
from pystan_mix.stack.spread import stretched_probabilities
from pystan_mix.tables import JointEncoder
from pystan_mix.words import counted

ORDER_STREAM = 2**31
TRAINING = "training_"  # the prefix of the groups that hold the training rows


@dataclass(frozen=True)
class Score:
    """How one model forecast the held-out rows."""

    name: str
    weight: float  # in the mean
    shape_weight: float  # in the law about it
    validation: str
    log_density: float  # per row
    gap_error: float  # the standard error of its difference from the stack's
    rmse: float
    coverage: float


@dataclass(frozen=True, eq=False)
class StackPosterior(Posterior):
    """Its tree has the rows that were held out, their "validation", and the training rows."""

    title = "Stack of Bayesian models"

    encoder: JointEncoder
    members: tuple[Posterior, ...]
    members_left: int  # above 0 only in a checkpoint
    n_rows: int

    @property
    def weights(self) -> np.ndarray:
        return self.tree["validation"]["weight"].to_numpy()[:-1]

    @cached_property
    def observations(self) -> Observations:
        return Observations.from_tree(self.tree, TRAINING)

    @cached_property
    def scored_rows(self) -> Observations:
        """The rows that were held out, in the order of their forecasts."""
        return Observations.from_tree(self.tree)

    @property
    def finished(self) -> bool:
        return not self.members_left

    @property
    def rows_used(self) -> int:
        return self.n_rows

    @property
    def rows_censored(self) -> dict[str, int]:
        return self.members[0].rows_censored  # a member keeps every censored row

    def with_members(self, members: list[Posterior], spread: float) -> Self:
        """Return the stack with later versions of its members."""
        if (*members, spread) == (*self.members, self.chosen["spread"]):
            return self
        tree, chosen = self.tree.copy(), {**self.chosen, "spread": spread}
        for index, member in enumerate(members):
            tree[f"member_{index}"] = member.tree
        return replace(self, members=tuple(members), tree=tree, chosen=chosen)

    @property
    def pooling(self) -> Pooling:
        return Pooling.from_record(self.weights, self.chosen)

    def predictor(self) -> Predictor:
        pairs = list(zip([m.predictor() for m in self.members], self.encoder.parts, strict=True))
        pooling = self.pooling
        return lambda inputs: pooling([predict(inputs[:, columns]) for predict, columns in pairs])

    def mean_draws(
        self, inputs: np.ndarray, every: int = 1, *, robust: bool | None = None
    ) -> np.ndarray:
        """The spread was tuned on y, and says nothing of how well its mean is known."""
        robust = self.robust if robust is None else robust

        def draws_of(index: int, count: int) -> np.ndarray:
            member = self.members[index]
            own = inputs[:, self.encoder.parts[index]]
            step = max(1, member.n_draws // count)
            return np.concatenate(member.mean_draws(own, step, robust=robust or member.robust))

        means = self._one_chain(self.tree["posterior"]["member"].to_numpy()[0, ::every], draws_of)
        if self.family.n_classes and self.chosen["spread"] != 1:  # for labels it moves the mean
            return stretched_probabilities(means, self.chosen["spread"])
        return means

    def means(self, inputs: np.ndarray) -> np.ndarray:
        if self.family.n_classes or not self.pooling.spread_holds_mean:
            return super().means(inputs)
        each = zip(self.weights, self.members, self.encoder.parts, strict=True)
        return np.sum([w * member.means(inputs[:, own]) for w, member, own in each if w], axis=0)

    def mean_intervals(self, inputs: np.ndarray, level: float) -> np.ndarray:
        return self._intervals_of_draws(inputs, level)

    def log_likelihood_draws(self, rows: Observations, every: int = 1) -> np.ndarray:
        """Each draw is a member's, as the pooling reshapes it. They average to the stack's law."""
        pooling, count = self.pooling, len(range(0, self.n_draws, every))
        sources = shared_out(pooling.shares, count, self.job.seed)
        steps = [member.every(count) for member in self.members]
        members = list(zip(self.members, self.encoder.parts, steps, strict=True))
        closed = [is_closed_form(m.predictor()(rows.inputs[:1, own])) for m, own, _ in members]

        def of_block(some: Observations) -> np.ndarray:
            laws = [m.draws_at(some.inputs[:, own], step) for m, own, step in members]
            shaped = pooling.shaped(laws, closed)
            parts = iter(pooling.pooled(shaped).exposed(some.exposure).parts)
            each = [_by_component([next(parts) for _ in law.parts], some) for law in shaped]
            return self._one_chain(sources, lambda index, _: each[index])

        tops = range(0, len(rows), self.block_rows)
        blocks = (rows.take(slice(top, top + self.block_rows)) for top in tops)
        return np.concatenate([of_block(some) for some in blocks], axis=-1)

    def new_draws(
        self, inputs: np.ndarray, exposure: Any, rng: np.random.Generator, every: int = 1
    ) -> np.ndarray:
        points, predictor = rng.random(self.n_draws)[::every], self.predictor()
        blocks = [
            slice(top, top + self.block_rows)
            for top in range(0, max(len(inputs), 1), self.block_rows)
        ]
        laws = (
            predictor(inputs[each]).exposed(None if exposure is None else exposure[each])
            for each in blocks
        )
        return np.concatenate([law.draw(rng, points) for law in laws]).T[None]

    def _one_chain(
        self, sources: np.ndarray, draws_of: Callable[[int, int], np.ndarray]
    ) -> np.ndarray:
        """Return a draw from each of the `sources`. A member is told how many it has to give."""
        parts = []
        for index in range(len(self.members)):
            if count := int((sources == index).sum()):
                own = draws_of(index, count)
                # Shuffled alike for all inputs, so that a member's chains do not show as a drift.
                order = stream(self.job.seed, ORDER_STREAM, index).permutation(count)
                parts.append(own[order * len(own) // count])
        return np.concatenate(parts)[np.argsort(np.argsort(sources, kind="stable"))][None]

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """The stack has converged only if every member has."""
        each = [member.diagnosis for member in self.members]
        found = Diagnosis(
            all(one.converged for one in each) and self.finished,
            max((one.max_rhat for one in each if one.max_rhat is not None), default=None),
            min((one.min_ess for one in each if one.min_ess is not None), default=None),
        )
        if left := self.members_left:
            cause = f"The run was interrupted with {counted(left, 'member')} still to fit."
            found = added(found, interrupted(cause, "Repeat the command with --resume.").findings)
        closed: list[str] = []
        heaviest = np.maximum(self.weights, self.pooling.shares)
        for name, weight, one in zip(self.chosen["names"], heaviest, each, strict=True):
            # The first is the gravest; the member's own diagnosis has the rest.
            whose = f"In {name!r}, which has {weight:.0%} of the weight:"
            # What one member's terms omit is for the others to supply, as held-out rows will show.
            grave = [f for f in one.findings if f.code != "truncated"][:1]
            # Held-out rows judge a member's forecasts, wherever its climb stopped.
            grave = [replace(f, level="care") if f.code == "mode_not_found" else f for f in grave]
            notes = [*(f.cause for f in one.findings if f.code == "truncated"), *one.notes]
            if any(AT_ESTIMATES in note for note in notes):
                notes, closed = [n for n in notes if AT_ESTIMATES not in n], [*closed, repr(name)]
            first = [Finding(f.code, f.level, f"{whose} {f.cause}", f.cure) for f in grave]
            found = added(found, first, [f"In {name!r}: {note}" for note in notes])
        how = f"Fitted with no chains, in closed form or by Laplace's method, {AT_ESTIMATES}"
        return added(found, [], [f"{how}: {', '.join(closed)}."] * bool(closed))

    @cached_property
    def checked(self) -> Checked:
        how = "is predicted by members from which it was held out."
        return stored_check(self.tree, self.scored_rows, how, self.family.kind == "count")

    def scores(self) -> list[Score]:
        """Return how each member, and last the stack, forecast the held-out rows."""
        rows, found = self.scored_rows, arrays(self.tree, "validation")
        size = np.abs(rows.y).max() or 1.0
        densities = found["log_density"]
        average = partial(np.average, weights=rows.weights)
        shares = np.r_[self.pooling.shares, 1.0]
        return [
            Score(
                name,
                float(found["weight"][i]),
                float(shares[i]),
                found["method"][i],
                float(average(densities[i])),
                float((densities[i] - densities[-1]).std() / np.sqrt(len(rows))),
                float(size * np.sqrt(average(np.square((found["mean"][i] - rows.y) / size)))),
                float(average(inside(found["pit"][i]))),
            )
            for i, name in enumerate([*self.chosen["names"], "the stack"])
        ]

    def summary(self) -> dict[str, Any]:
        *members, whole = self.scores()
        shares = ", ".join(f"{each.name} ({each.weight:.0%})" for each in members)
        if self.pooling.shape_weights is not None:
            each_pair = (f"{m.name} ({m.weight:.0%}, {m.shape_weight:.0%})" for m in members)
            shares = f"in the mean and in the shape, {', '.join(each_pair)}"
        rows = counted(len(self.scored_rows), "held-out row")
        return {
            **{name: self.chosen[name] for name in ("family", "family_reason", "tails")},
            "sampler": "stack",
            "sampler_reason": f"Weighted on {rows}: {shares}.",
            "weights": {each.name: each.weight for each in members},
            **{name: self.chosen[name] for name in ("spread", "spread_profile")},
            "held_out_log_density": whole.log_density,
            "members": [
                asdict(each) | {"converged": member.diagnosis.converged} | member.summary()
                for each, member in zip(members, self.members, strict=True)
            ],
        }

    def attributes(self) -> dict[str, Any]:
        weights = {"weights": self.weights, "shape_weights": self.pooling.shares}
        return super().attributes() | weights | {"estimators": self.members}

    def header(self) -> dict[str, Any]:
        members = [member.header() for member in self.members]
        counts = {"members_left": self.members_left, "rows_used": self.n_rows}
        return super().header() | {"members": members} | counts


def shared_out(weights: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return the member of each of so many draws, in proportion to the weights and shuffled."""
    sources = np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count)
    return stream(seed, ORDER_STREAM).permutation(sources)


def _by_component(parts: list[Part], rows: Observations) -> np.ndarray:
    """Return the log-likelihood (component, row) of parts that share a member's components."""
    sides = None if rows.censored is None else rows.censored[:, None]
    each = [
        part.family.log_likelihood(rows.y[:, None], sides, part.f, part.given) for part in parts
    ]
    shares = np.array([part.weights.sum() for part in parts])
    return logsumexp(each, axis=0, b=shares[:, None, None] / shares.sum()).T


def restore(tree: xr.DataTree, header: Settings, members: tuple[Posterior, ...]) -> StackPosterior:
    """Return the stack that was saved, given its members."""
    counts = {"members_left": header["members_left"], "n_rows": header["rows_used"]}
    found = StackPosterior.restore(tree, header, family_named, members=members, **counts)
    return replace(found, encoder=JointEncoder([member.encoder for member in members]))
