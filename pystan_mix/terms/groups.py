"""An intercept and correlated slopes for each group: (1 | school), (1 + day | subject)."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from pystan_mix.core.coefficient_priors import Correlated
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Moments, Request, Term, TermDraws
from pystan_mix.formula.expressions import ONE
from pystan_mix.formula.statement import GroupEffects
from pystan_mix.tables.repeats import hash_rows
from pystan_mix.terms.features import Feature, features_of, label, values_of
from pystan_mix.terms.of_inputs import LABEL_LENGTH, LABELS, WAVE_NORMALS, random_wave

# With this covariate, rows stand for the population of groups and not for their own. It numbers
# them from 1, and rows with opposite numbers have opposite effects.
_TYPICAL = "typical group"
MAX_EFFECTS = 8  # in one term, which has a correlation for each pair
INTERCEPT = "Intercept"
# The prior medians of the sds, in typical effects. A slope's is over one sd of its variable.
_INTERCEPT_SD = 0.4
_SLOPE_SD = 0.2
_CORRELATION_LOG_SD = 0.9  # that of Fisher's z, for a correlation that is about uniform
_FEWEST_TYPICAL = 200  # pairs, which fix the effects' variance to a few per cent
_STRATA = 50
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fill the unit interval most evenly


class _Unseen(NamedTuple):
    """What is known of rows that may be in no training group."""

    x: np.ndarray  # (row, effect), which is zero in the rows of known groups
    identities: np.ndarray  # which the rows of one new group share
    typical: np.ndarray | None  # their standardised effects, if they stand for the population


@dataclass(frozen=True, eq=False)
class Groups(Term):
    """A group's coefficients lie together, and multiply (feature - origin) / spread."""

    kind = "groups"
    is_stated = True
    is_sparse = True

    by: list[str]
    levels: np.ndarray  # (group, column of `by`): the places of its labels
    features: list[Any]
    origins: np.ndarray
    spreads: np.ndarray
    size: float
    are_sampled: bool  # from a population of groups, of which effects then speak

    @classmethod
    def asked_for(cls, request: Request) -> list[Self]:
        terms = [cls._for(effects, request) for effects in request.formula.groups]
        names = [each.name for term in terms for each in term.prior.parameters]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(
                    f"The data cannot identify {name}, which two of the formula's terms have. "
                    "Join them, or start the second with 0, as in (0 + day | subject)."
                )
        return terms

    @classmethod
    def _for(cls, effects: GroupEffects, request: Request) -> Self:
        rows = request.rows
        are_sampled = all(getattr(request.codings[name], "is_named", True) for name in effects.by)
        codes = _codes(effects.by, rows)
        is_known = (codes >= 0).all(axis=1)
        if are_sampled and not is_known.all():
            row = is_known.argmin() if rows.lines is None else rows.lines[is_known.argmin()]
            raise ValueError(
                f"The group of {effects} is missing in row {row} (counting from 0). Fill it in, or "
                "drop the row."
            )
        levels = np.unique(codes[is_known], axis=0)
        is_stated = effects.name not in rows.structure.groups
        if is_stated and len(levels) == rows.count and request.family.noise_parameter:
            raise ValueError(
                f"The data cannot identify {effects}: each row is a group of its own, so its "
                "effect is the noise. Leave it out."
            )

        features = features_of(effects.slopes, request, intercept=effects.has_intercept)
        if len(features) + effects.has_intercept > MAX_EFFECTS:
            raise ValueError(
                f"{effects} has {len(features)} slopes, and the limit is {MAX_EFFECTS} effects in "
                "all. Split it, or give a category's levels (1 | group:category) instead."
            )
        values = values_of(features, rows)
        for feature, own in zip(features, values.T, strict=True):
            _check_varies_within(feature, own, codes, effects)
        if not effects.has_intercept:
            origins = np.zeros(len(features))
            spreads = np.sqrt(np.square(values).mean(axis=0))
        else:
            # An intercept at a 0 far outside the rows would be all but fixed by the slope.
            origins = np.r_[0, np.clip(0, values.min(axis=0), values.max(axis=0))]
            spreads = np.r_[1, values.std(axis=0)]
            features.insert(0, Feature(INTERCEPT, ONE))
        size = request.size * request.family.functions[0].effect_sd
        return cls(list(effects.by), levels, features, origins, spreads, size, are_sampled)

    @property
    def name(self) -> str:
        return ":".join(self.by)

    @property
    def effect_names(self) -> list[str]:
        return [name for name, _ in self.features]

    @property
    def width(self) -> int:
        return len(self.levels) * len(self.features)

    @cached_property
    def prior(self) -> Correlated:
        sds = [
            Parameter(
                label(name), self.size * (_INTERCEPT_SD if effect == INTERCEPT else _SLOPE_SD)
            )
            for name, effect in zip(self._sd_names, self.effect_names, strict=True)
        ]
        correlations = [Parameter(label(name), 1.0, _CORRELATION_LOG_SD) for name in self._pairs]
        return Correlated(self.width, (*sds, *correlations))

    def columns(self, rows: Rows) -> Any:
        groups = self._groups_of(rows)
        known = np.flatnonzero(groups >= 0)
        count = len(self.features)
        places = known.repeat(count), (count * groups[known, None] + np.arange(count)).ravel()
        return sparse.csr_array((self._x(rows)[known].ravel(), places), (len(rows), self.width))

    # New groups.

    @property
    def n_normals(self) -> int:
        return WAVE_NORMALS * len(self.features)

    def unseen_at(self, rows: Rows, columns: Any) -> _Unseen | None:
        is_new = self._groups_of(rows) < 0
        if not is_new.any():
            return None
        identities = hash_rows(_codes(self.by, rows)) % LABELS
        typical = self._typical(rows.covariates[_TYPICAL]) if self._is_averaged(rows) else None
        return _Unseen(self._x(rows) * is_new[:, None], identities.astype(float), typical)

    def unseen_moments(self, unseen: _Unseen | None, drawn: TermDraws) -> Moments:
        if unseen is None:
            return Moments(0.0, 0.0)
        loadings = unseen.x @ self.prior.root(drawn.values)
        if unseen.typical is not None:
            return Moments((loadings * unseen.typical).sum(axis=-1), 0.0)
        return Moments(0.0, np.square(loadings).sum(axis=-1))

    def unseen_values(
        self, rows: Rows, unseen: _Unseen | None, drawn: TermDraws, normals: np.ndarray
    ) -> Any:
        if unseen is None or unseen.typical is not None:
            return self.unseen_moments(unseen, drawn).mean
        by_effect = normals.reshape(*normals.shape[:-1], -1, WAVE_NORMALS)
        effects = random_wave(unseen.identities[:, None], LABEL_LENGTH, by_effect)
        return (unseen.x @ self.prior.root(drawn.values) * effects.mT).sum(axis=-1)

    def _is_averaged(self, rows: Rows) -> bool:
        return self.are_sampled and _TYPICAL in rows.covariates

    def _typical(self, numbers: np.ndarray) -> np.ndarray:
        """Return evenly spread normal numbers, in an order that no other term shares."""
        seed = [len(self.levels), *str(self._sd_names).encode()]
        strata = np.random.default_rng(seed).random((_STRATA, len(self.features))).argsort(axis=0)
        # Each run of so many rows has one in every stratum, and each run another place in it.
        runs, places = np.divmod(np.abs(numbers).astype(int) - 1, _STRATA)
        within = (0.5 + _GOLDEN * runs[:, None]) % 1
        return np.sign(numbers)[:, None] * ndtri((strata[places] + within) / _STRATA)

    # What users are told of it.

    def quoted(self, drawn: TermDraws, unit: float) -> dict[str, np.ndarray]:
        root = self._to_table_units @ self.prior.root(drawn.values)
        sds = np.linalg.norm(root, axis=-1)
        directions = root / sds[..., None]
        quoted = {name: unit * sds[..., place] for place, name in enumerate(self._sd_names)}
        for name, (first, second) in self._pairs.items():
            quoted[name] = (directions[..., first, :] * directions[..., second, :]).sum(axis=-1)
        return quoted

    def effects(self, drawn: TermDraws, unit: float) -> np.ndarray:
        """Return each group's in the table's units, as (..., group, effect)."""
        by_group = drawn.coefficients.reshape(*drawn.coefficients.shape[:-1], len(self.levels), -1)
        return unit * by_group @ self._to_table_units.T

    @property
    def _to_table_units(self) -> np.ndarray:
        change = np.diag(1 / self.spreads)
        change[0] -= self.origins / self.spreads
        return change

    @property
    def _sd_names(self) -> list[str]:
        return [
            f"sd({self.name})" if effect == INTERCEPT else f"sd({effect} | {self.name})"
            for effect in self.effect_names
        ]

    @property
    def _pairs(self) -> dict[str, tuple[int, int]]:
        """Each correlation's two effects, in the order of the prior."""
        names = self.effect_names
        pairs = sorted(combinations(range(len(names)), 2), key=lambda pair: pair[::-1])
        return {f"cor({names[i]}, {names[j]} | {self.name})": (i, j) for i, j in pairs}

    def _x(self, rows: Rows) -> np.ndarray:
        return (values_of(self.features, rows) - self.origins) / self.spreads

    def _groups_of(self, rows: Rows) -> np.ndarray:
        """Return each row's training group, or -1."""
        if self._is_averaged(rows):
            return np.full(len(rows), -1)
        return self._index.get_indexer(hash_rows(_codes(self.by, rows)))

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(hash_rows(self.levels))


def in_typical_groups(rows: Rows) -> Rows:
    """Return copies of the rows that stand for the population of groups, and not for their own.

    They come in pairs with opposite effects, so that on the link's scale those cancel exactly.
    """
    count = len(rows) * -(-_FEWEST_TYPICAL // len(rows))
    numbers = np.arange(1.0, count + 1)
    copies = rows.take(np.tile(np.arange(count) % len(rows), 2))
    return replace(copies, covariates={**copies.covariates, _TYPICAL: np.r_[numbers, -numbers]})


def _codes(by: Any, rows: Rows) -> np.ndarray:
    """Return the places of each row's labels. Rows that give none are all in one new group."""
    return np.nan_to_num(np.column_stack([rows.covariates[name] for name in by]), nan=-1.0)


def _check_varies_within(
    feature: Feature, values: np.ndarray, codes: np.ndarray, effects: GroupEffects
) -> None:
    n_groups = len(np.unique(hash_rows(codes)))
    is_constant = len(np.unique(hash_rows(codes, values))) == n_groups
    if is_constant and (effects.has_intercept or not values.any()):
        raise ValueError(
            f"The data cannot identify the slope of {feature.name!r} in {effects}, since it never "
            "varies within a group. Make it a linear term instead."
        )
