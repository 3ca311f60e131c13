"""A weighted mixture of its members' predictive laws."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from pystan_mix.core.findings import AT_ESTIMATES, Diagnosis, Finding, added, interrupted
from pystan_mix.core.held_out import Checked
from pystan_mix.core.job import Settings
from pystan_mix.core.observations import Observations
from pystan_mix.core.parameters import arrays
from pystan_mix.core.posterior import Posterior, Predictor
from pystan_mix.diagnostics.calibration import inside
from pystan_mix.diagnostics.stored import stored_check
from pystan_mix.families.catalogue import family_named
from pystan_mix.settings import stream
from pystan_mix.stack.spread import Profile, stretched_probabilities
from pystan_mix.stack.weights import Pooling
from pystan_mix.tables import JointEncoder
from pystan_mix.words import counted

ORDER_STREAM = 2**31


@dataclass(frozen=True)
class Score:
    """How one model forecast the held-out rows."""

    name: str
    weight: float
    validation: str
    log_density: float  # per row
    gap_error: float  # the standard error of its difference from the stack's
    rmse: float
    coverage: float


@dataclass(frozen=True, eq=False)
class StackPosterior(Posterior):
    """Its rows are the held-out ones, and its "validation" group has their forecasts."""

    title = "Stack of Bayesian models"

    encoder: JointEncoder
    members: tuple[Posterior, ...]
    members_left: int  # above 0 only in a checkpoint
    n_rows: int

    @property
    def weights(self) -> np.ndarray:
        return self.tree["validation"]["weight"].to_numpy()[:-1]

    @property
    def finished(self) -> bool:
        return not self.members_left

    @property
    def rows_used(self) -> int:
        return self.n_rows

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
        spread, tails, profile = (self.chosen[k] for k in ("spread", "tails", "spread_profile"))
        return Pooling(self.weights, spread, tails, profile and Profile(*profile))

    def predictor(self) -> Predictor:
        pairs = list(zip([m.predictor() for m in self.members], self.encoder.parts, strict=True))
        pooling = self.pooling
        return lambda inputs: pooling([predict(inputs[:, columns]) for predict, columns in pairs])

    def mean_draws(self, inputs: np.ndarray, every: int = 1) -> np.ndarray:
        f = self._drawn(every, lambda member, own, step: member.mean_draws(inputs[:, own], step))
        spread = self.pooling.stretch((f / f.shape[1]).sum(axis=1))
        if np.isscalar(spread) and spread == 1:
            return f
        if self.family.n_classes:
            return stretched_probabilities(f, float(spread))
        logged = all(member.family.of_logarithm for member in self.members)
        f = np.log(f) if logged else f
        centre = (f / f.shape[1]).sum(axis=1)
        return np.exp(centre + spread * (f - centre)) if logged else centre + spread * (f - centre)

    def log_likelihood_draws(self, rows: Observations, every: int = 1) -> np.ndarray:
        def of(member: Posterior, own: slice, step: int) -> np.ndarray:
            return member.log_likelihood_draws(replace(rows, inputs=rows.inputs[:, own]), step)

        return self._drawn(every, of)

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

    def _drawn(
        self, every: int, draws_of: Callable[[Posterior, slice, int], np.ndarray]
    ) -> np.ndarray:
        """Return one chain, in which each member has its share of the draws."""
        sources, parts = self.tree["posterior"]["member"].to_numpy()[0, ::every], []
        for index, member in enumerate(self.members):
            if count := int((sources == index).sum()):
                own = np.concatenate(
                    draws_of(member, self.encoder.parts[index], max(1, member.n_draws // count))
                )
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
        for name, weight, one in zip(self.chosen["names"], self.weights, each, strict=True):
            # The first is the gravest; the member's own diagnosis has the rest.
            whose = f"In {name!r}, which has {weight:.0%} of the weight:"
            # What one member's terms omit is for the others to supply, as held-out rows will show.
            grave = [f for f in one.findings if f.code != "truncated"][:1]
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
        return stored_check(self.tree, self.observations, how, self.family.kind == "count")

    def scores(self) -> list[Score]:
        """Return how each member, and last the stack, forecast the held-out rows."""
        y, size, found = (
            self.observations.y,
            np.abs(self.observations.y).max() or 1.0,
            arrays(self.tree, "validation"),
        )
        densities = found["log_density"]
        return [
            Score(
                name,
                float(found["weight"][i]),
                found["method"][i],
                float(densities[i].mean()),
                float((densities[i] - densities[-1]).std() / np.sqrt(len(y))),
                float(size * np.sqrt(np.mean(np.square((found["mean"][i] - y) / size)))),
                float(np.mean(inside(found["pit"][i]))),
            )
            for i, name in enumerate([*self.chosen["names"], "the stack"])
        ]

    def summary(self) -> dict[str, Any]:
        *members, whole = self.scores()
        shares = ", ".join(f"{each.name} ({each.weight:.0%})" for each in members)
        rows = counted(len(self.observations), "held-out row")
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
        return super().attributes() | {"weights": self.weights, "estimators": self.members}

    def header(self) -> dict[str, Any]:
        members = [member.header() for member in self.members]
        counts = {"members_left": self.members_left, "rows_used": self.n_rows}
        return super().header() | {"members": members} | counts


def restore(tree: xr.DataTree, header: Settings, members: tuple[Posterior, ...]) -> StackPosterior:
    """Return the stack that was saved, given its members."""
    counts = {"members_left": header["members_left"], "n_rows": header["rows_used"]}
    found = StackPosterior.restore(tree, header, family_named, members=members, **counts)
    return replace(found, encoder=JointEncoder([member.encoder for member in members]))
