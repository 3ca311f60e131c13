"""What a term is: one of the parts whose sum is a latent function."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from pystan_mix.core.coefficient_priors import Independent, Positive
from pystan_mix.core.family import Family, Function
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.formula.statement import Formula
from pystan_mix.tables.codings import Coding

KINDS: dict[str, type["Term"]] = {}  # by the name that a saved file gives; each class adds itself


@dataclass(frozen=True, eq=False)
class Request:
    """What is known of a model when its terms are chosen."""

    family: Family
    rows: Rows  # the encoded training rows
    size: float = 1.0  # a typical size of f, on the model's scale
    formula: Formula = field(default_factory=Formula)
    codings: Mapping[str, Coding] = field(default_factory=dict)  # of the table's columns

    def refuse_for_unordered_classes(self, term: str) -> None:
        """Refuse a term that needs y to have a direction."""
        if self.family.n_classes and self.family.outputs > 1:
            raise ValueError(
                f"The {self.family.name} family has log odds for each class, so {term} has no one "
                "place to go. Write it as a linear term, or use family='ordinal'."
            )


class TermDraws(NamedTuple):
    """One term's share of some draws. The last axis of each array is the term's own."""

    coefficients: np.ndarray
    values: np.ndarray  # of its prior's parameters


class Moments(NamedTuple):
    """Those of a part of f. Each broadcasts to (..., row)."""

    mean: Any
    variance: Any


@dataclass(frozen=True, eq=False, kw_only=True)
class Term:
    """At some rows its value is known + columns · c + unseen, with c ~ Normal(0, scale).

    A subclass overrides whichever parts it has. Its fields are saved with a fit, so each is an
    array, a number, a string, a list that JSON can hold, or a `Parameter`.
    """

    kind: ClassVar[str]  # which names its group in a fit's tree
    dims: ClassVar[dict[str, tuple[str, ...]]] = {}  # of any arrays there that users may read
    is_stated: ClassVar[bool] = False  # it comes of a formula, and is no part of the flexible f
    # Its columns are a SciPy sparse array. Only such a term's prior may link its coefficients.
    is_sparse: ClassVar[bool] = False

    scale: Parameter | None = None  # without one, the coefficients have a prior sd of 1

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls

    @classmethod
    def asked_for(cls, request: Request) -> list[Self]:
        """Return the terms of this kind that the model must have."""
        return []

    def beside_main(self, function: Function) -> Self | None:
        """Return its copy for a function that is not a main one, if that is to have one.

        The chance of a zero varies with the groups and the curves too. It has no known part, and
        no monotone one, which could turn the mean back.
        """
        is_free = self.width and not isinstance(self.prior, Positive)
        return self if is_free and not function.modifies else None

    @property
    def width(self) -> int:
        """How many coefficients it has."""
        return 0

    @cached_property
    def prior(self) -> Independent:
        """That of its coefficients."""
        return Independent(self.width, () if self.scale is None else (self.scale,))

    def columns(self, rows: Rows) -> Any:
        """Return what multiplies its coefficients, as (row, coefficient)."""
        return np.zeros((len(rows), 0))

    def values(self, rows: Rows, coefficients: np.ndarray) -> np.ndarray:
        """Return its columns times one set of coefficients."""
        return self.columns(rows) @ coefficients

    def known(self, rows: Rows) -> np.ndarray | None:
        """Return any part that has no coefficient, on the link's scale and in the units of y."""
        return None

    # The part that no training row informs.

    @property
    def n_normals(self) -> int:
        """How many random numbers a draw of its unseen part takes, or 0 if it has none."""
        return 0

    def unseen(self, columns: np.ndarray) -> np.ndarray:
        """Return the variance that these columns leave out at each row, for a scale of 1."""
        raise NotImplementedError

    def unseen_at(self, rows: Rows, columns: Any) -> Any:
        """Return what the next two methods need to know of these rows, whatever the draw."""
        return self.unseen(columns)

    def unseen_moments(self, unseen: Any, drawn: TermDraws) -> Moments:
        """Return those of the unseen part at each draw."""
        scale = 1.0 if self.scale is None else drawn.values[..., :1]
        return Moments(0.0, scale**2 * unseen)

    def unseen_values(
        self, rows: Rows, unseen: Any, drawn: TermDraws, normals: np.ndarray
    ) -> np.ndarray:
        """Return draws of the unseen part, (..., row), from (..., n_normals) random numbers."""
        mean, variance = self.unseen_moments(unseen, drawn)
        return mean + np.sqrt(variance) * self.stand_in(rows, normals)

    def stand_in(self, rows: Rows, normals: np.ndarray) -> np.ndarray:
        """Return the unseen part's departure from its mean, over its sd."""
        raise NotImplementedError

    # What users are told of it.

    def quoted(self, drawn: TermDraws, unit: float) -> dict[str, np.ndarray]:
        """Return draws of its lines in the table of coefficients. f is in units of `unit`."""
        return {}

    def intercept(self, drawn: TermDraws, unit: float) -> Any:
        """Return what it adds to the intercept, once its columns are no longer centred."""
        return 0.0
