"""A weighted mixture of its members' predictive laws."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from pystan_mix.core.choices import Choices
from pystan_mix.core.draws import arrays
from pystan_mix.core.family import Family
from pystan_mix.core.findings import Diagnosis
from pystan_mix.core.forecaster import Forecaster, Predictor, Summariser
from pystan_mix.core.held_out import Checked
from pystan_mix.core.job import Settings
from pystan_mix.core.posterior import Contributor, Posterior, saved_fields
from pystan_mix.core.predictive import Part, Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.calibration import inside
from pystan_mix.diagnostics.stored import stored_check
from pystan_mix.engine.parallel import in_threads
from pystan_mix.settings import stream
from pystan_mix.stack.diagnosis import diagnose_members
from pystan_mix.stack.moving import condensed
from pystan_mix.stack.pooling import Pooling, is_closed_form
from pystan_mix.stack.sharpening import multipliers, sharpened_law, sharpened_means
from pystan_mix.stack.spread import Profile, stretched_probabilities
from pystan_mix.tables import JointEncoder
from pystan_mix.words import counted

ORDER_STREAM = 2**31
_SHARPENING_STREAM = 2**31 + 5
_BLOCK_ROWS = 512  # so many that NumPy, and not Python, takes the time
TRAINING = "training_"  # the prefix of the groups that hold the training rows
_HELD_OUT = {
    "groups": "is predicted by members that have seen none of its group.",
    "time": "is predicted by members that have seen only earlier rows.",
}


@dataclass(frozen=True, kw_only=True)
class StackChoices(Choices):
    """What a stack settles. The fields from `shape_weights` on are those of its `Pooling`."""

    names: list[str]
    seconds: list[float]  # that each member took, without its folds
    # If some members only sharpen the mean, the shares that there would be without that.
    drawn_shares: list[float] | None
    fewest_draws: int | None  # that a member keeps in the predictive law; None for all
    shape_weights: list[float] | None
    moved_share: float
    tails: float | None
    spread: float
    spread_profile: list[list[float]] | None


@dataclass(frozen=True)
class Standing:
    """How one model forecast the held-out rows."""

    name: str
    weight: float  # in the mean
    shape_weight: float  # in the law about it
    validation: str
    log_density: float  # per row
    gap_error: float  # the standard error of its difference from the stack's
    rmse: float
    coverage: float


@dataclass(frozen=True, eq=False, kw_only=True)
class StackPosterior(Posterior):
    """Its tree has the rows that were held out, their "validation", and the training rows."""

    model_name = "stack"
    title = "Stack of Bayesian models"

    encoder: JointEncoder
    chosen: StackChoices
    members: tuple[Forecaster, ...]
    members_left: int  # above 0 only in a checkpoint
    n_rows: int

    @property
    def nickname(self) -> str:
        return "the stack"

    @property
    def weights(self) -> np.ndarray:
        return self.tree["validation"]["weight"].to_numpy()[:-1]

    @property
    def contributors(self) -> list[Contributor]:
        each = zip(self.chosen.names, self.members, self.encoder.parts, self.weights, strict=True)
        return [Contributor(*fields) for fields in each]

    @property
    def _active(self) -> list[Contributor]:
        return [self.contributors[member] for member in self.pooling.active]

    @property
    def pooling(self) -> Pooling:
        chosen = self.chosen
        shape_weights = None
        discounting = None
        if chosen.shape_weights is not None:
            shape_weights = np.array(chosen.shape_weights)
            discounting = np.array([not member.family.aims_at_mean for member in self.members])
        return Pooling(
            self.weights,
            shape_weights,
            discounting,
            chosen.moved_share,
            chosen.tails,
            chosen.spread,
            Profile(*chosen.spread_profile) if chosen.spread_profile else None,
        )

    @cached_property
    def observations(self) -> Rows:
        return Rows.from_tree(self.tree, TRAINING)

    @cached_property
    def scored_rows(self) -> Rows:
        """The rows that were held out, in the order of their forecasts."""
        return Rows.from_tree(self.tree)

    @property
    def finished(self) -> bool:
        return not self.members_left

    @property
    def rows_used(self) -> int:
        return self.n_rows

    @property
    def rows_censored(self) -> dict[str, int]:
        """The stack keeps a sample of the rows, but a member keeps all that are censored."""
        rows = self.members[0].training_rows
        return (self.observations if rows is None else rows).count_bounds()

    def with_members(self, members: list[Forecaster], spread: float) -> Self:
        """Return the stack with later versions of its members."""
        if tuple(members) == self.members and spread == self.chosen.spread:
            return self
        tree = self.tree.copy()
        for index, member in enumerate(members):
            tree[f"member_{index}"] = member.tree
        chosen = replace(self.chosen, spread=spread)
        return replace(self, members=tuple(members), tree=tree, chosen=chosen)

    # Its forecasts.

    @property
    def block_rows(self) -> int:
        return _BLOCK_ROWS

    def predictor(self) -> Predictor:
        pooling = self.pooling.of_active()
        members = [(each.model.predictor(), each.columns) for each in self._active]
        lighter = partial(condensed, fewest=self.chosen.fewest_draws)

        def law(rows: Rows) -> Predictive:
            laws = [predict(rows.with_columns(own)) for predict, own in members]
            return pooling(list(map(lighter, laws, pooling.shares)))

        return law

    def means(self, rows: Rows) -> np.ndarray:
        if self.family.n_classes:  # the spread moves their probabilities
            return super().means(rows)
        settling = [each for each in self.contributors if each.weight]

        def weighted(member: Contributor) -> np.ndarray:
            return member.weight * member.model.means(rows.with_columns(member.columns))

        if len(rows) <= self.block_rows:
            return np.sum([weighted(member) for member in settling], axis=0)
        return np.sum(in_threads(weighted, settling, self.job.current["n_jobs"]), axis=0)

    def mean_draws(self, rows: Rows, every: int = 1, *, robust: bool | None = None) -> np.ndarray:
        """The spread was tuned on y, and says nothing of how well its mean is known."""
        is_robust = self.robust if robust is None else robust

        def draws_of(index: int, count: int) -> np.ndarray:
            member = self.members[index]
            own_rows = rows.with_columns(self.encoder.parts[index])
            step = max(1, member.n_draws // count)
            by_chain = member.mean_draws(own_rows, step, robust=is_robust or member.robust)
            return np.concatenate(by_chain)

        draws = self._one_chain(self._sources[::every], draws_of)
        if self.family.n_classes and self.chosen.spread != 1:
            draws = stretched_probabilities(draws, self.chosen.spread)
        if self.chosen.drawn_shares is None:
            return draws
        trials = 1 if rows.trials is None else np.maximum(rows.trials, 1)
        supports = [member.family.support for member in self.members]
        times = self._multipliers(draws.shape[1])
        per_trial = sharpened_means(draws[0] / trials, self.means(rows) / trials, times, supports)
        return trials * per_trial[None]

    def summary_draws(
        self, rows: Rows, summarise: Summariser, every: int = 1, *, robust: bool | None = None
    ) -> np.ndarray:
        """All but the mean comes of the shape, so the members have their shares in that."""
        is_robust = self.robust if robust is None else robust
        shares = self.pooling.shares
        if self.chosen.drawn_shares is not None:
            shares = np.array(self.chosen.drawn_shares)
            summarise = self._sharpening(summarise, rows)

        def draws_of(index: int, count: int) -> np.ndarray:
            member = self.members[index]
            own_rows = rows.with_columns(self.encoder.parts[index])
            step = max(1, member.n_draws // count)
            return member.summary_draws(
                own_rows, summarise, step, robust=is_robust or member.robust
            )

        count = len(range(0, self.n_draws, every))
        return self._one_chain(shared_out(shares, count, self.job.seed), draws_of)[0]

    def _sharpening(self, summarise: Summariser, rows: Rows) -> Summariser:
        """Return the summariser that first moves the laws, as the trees move the mean."""
        rows = rows.per_unit()
        means = [each.model.means(rows.with_columns(each.columns)) for each in self.contributors]
        before = np.bincount(self._sources, minlength=len(means)) / self.n_draws @ means
        after = self.weights @ means

        def moved(laws: Iterable[Predictive]) -> Iterator[Predictive]:
            block = slice(0)
            for law in laws:
                block = slice(block.stop, block.stop + len(law))
                times = self._multipliers(law.parts[0].n_components)
                yield sharpened_law(law, before[block], after[block], times)

        return lambda laws: summarise(moved(laws))

    def _multipliers(self, count: int) -> np.ndarray:
        return multipliers(count, stream(self.job.seed, _SHARPENING_STREAM))

    @property
    def _sources(self) -> np.ndarray:
        """The member from which each draw of the mean comes."""
        return self.tree["posterior"]["member"].to_numpy()[0]

    def log_likelihood_draws(self, rows: Rows, every: int = 1) -> np.ndarray:
        """Each draw is a member's, as the pooling reshapes it. They average to the stack's law."""
        pooling = self.pooling.of_active()
        count = len(range(0, self.n_draws, every))
        sources = shared_out(pooling.shares, count, self.job.seed)
        first_row = rows.take(slice(1))
        closed = [
            is_closed_form(each.model.predictor()(first_row.with_columns(each.columns)))
            for each in self._active
        ]

        def of_block(block: Rows) -> np.ndarray:
            laws = [
                each.model.draws_at(block.with_columns(each.columns), each.model.every(count))
                for each in self._active
            ]
            shaped = pooling.shaped(laws, closed)
            parts = iter(pooling.pooled(laws, shaped).parts)  # which come member after member
            by_member = [_by_component([next(parts) for _ in law.parts], block) for law in shaped]
            return self._one_chain(sources, lambda index, _: by_member[index])

        blocks = map(rows.take, rows.blocks(self.block_rows))
        return np.concatenate([of_block(block) for block in blocks], axis=-1)

    def new_draws(self, rows: Rows, rng: np.random.Generator, every: int = 1) -> np.ndarray:
        points = rng.random(self.n_draws)[::every]
        predictor = self.predictor()
        blocks = map(rows.take, rows.blocks(self.block_rows))
        return np.concatenate([predictor(block).draw(rng, points) for block in blocks]).T[None]

    def _one_chain(
        self, sources: np.ndarray, draws_of: Callable[[int, int], np.ndarray]
    ) -> np.ndarray:
        """Return a draw from each of the `sources`. A member is told how many it has to give."""
        by_member = []
        for index, count in enumerate(np.bincount(sources).tolist()):
            if count:
                own = draws_of(index, count)
                # Shuffled alike for all inputs, so that a member's chains do not show as a drift.
                order = stream(self.job.seed, ORDER_STREAM, index).permutation(count)
                by_member.append(own[order * len(own) // count])
        return np.concatenate(by_member)[np.argsort(np.argsort(sources, kind="stable"))][None]

    # What it says of itself.

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose_members(self.contributors, self.pooling.shares, self.members_left)

    @cached_property
    def checked(self) -> Checked:
        how = _HELD_OUT.get(
            self.chosen.held_out_by, "is predicted by members from which it was held out."
        )
        return stored_check(self.tree, self.scored_rows, how, self.family)

    def standings(self) -> list[Standing]:
        """Return how each member, and last the stack, forecast the held-out rows."""
        rows = self.scored_rows
        stored = arrays(self.tree, "validation")
        size = np.abs(rows.y).max() or 1.0  # so that no square overflows
        average = partial(np.average, weights=rows.weights)
        shares = np.r_[self.pooling.shares, 1.0]
        standings = []
        for index, name in enumerate([*self.chosen.names, self.nickname]):
            log_densities = stored["log_density"][index]
            gaps = log_densities - stored["log_density"][-1]
            errors = (stored["mean"][index] - rows.y) / size
            standing = Standing(
                name,
                weight=float(stored["weight"][index]),
                shape_weight=float(shares[index]),
                validation=stored["method"][index],
                log_density=float(average(log_densities)),
                gap_error=float(gaps.std() / np.sqrt(len(rows))),
                rmse=float(size * np.sqrt(average(np.square(errors)))),
                coverage=float(average(inside(stored["pit"][index]))),
            )
            standings.append(standing)
        return standings

    def summary(self) -> dict[str, Any]:
        *standings, whole = self.standings()
        members = [
            asdict(standing) | {"converged": member.diagnosis.converged} | member.summary()
            for standing, member in zip(standings, self.members, strict=True)
        ]
        return super().summary() | {
            "tails": self.chosen.tails,
            "sampler": "stack",
            "sampler_reason": self._weights_in_words(standings),
            "weights": {standing.name: standing.weight for standing in standings},
            "spread": self.chosen.spread,
            "spread_profile": self.chosen.spread_profile,
            "held_out_log_density": whole.log_density,
            "members": members,
        }

    def _weights_in_words(self, standings: list[Standing]) -> str:
        rows = counted(len(self.scored_rows), "held-out row")
        if self.chosen.shape_weights is None:
            shares = ", ".join(f"{each.name} ({each.weight:.0%})" for each in standings)
            return f"Weighted on {rows}: {shares}."
        pairs = [f"{each.name} ({each.weight:.0%}, {each.shape_weight:.0%})" for each in standings]
        return f"Weighted on {rows}: in the mean and in the shape, {', '.join(pairs)}."

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {
            "weights": self.weights,
            "shape_weights": self.pooling.shares,
            "estimators": self.members,
        }

    def header(self) -> dict[str, Any]:
        return super().header() | {
            "members": [member.header() for member in self.members],
            "members_left": self.members_left,
            "rows_used": self.n_rows,
        }


def shared_out(weights: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return the member of each of so many draws, in proportion to the weights and shuffled."""
    sources = np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count)
    return stream(seed, ORDER_STREAM).permutation(sources)


def _by_component(parts: list[Part], rows: Rows) -> np.ndarray:
    """Return the log-likelihood (component, row) of parts that share a member's components."""
    by_part = [part.log_likelihood(rows.y, rows.censored) for part in parts]
    shares = np.array([part.weights.sum() for part in parts])
    return logsumexp(by_part, axis=0, b=shares[:, None, None] / shares.sum()).T


def restore(
    tree: xr.DataTree, header: Settings, family: Family, members: tuple[Forecaster, ...]
) -> StackPosterior:
    """Return the stack that was saved, given its members."""
    fields = saved_fields(tree, header, family, StackChoices)
    fields["encoder"] = JointEncoder([member.encoder for member in members])
    return StackPosterior(
        **fields, members=members, members_left=header["members_left"], n_rows=header["rows_used"]
    )
