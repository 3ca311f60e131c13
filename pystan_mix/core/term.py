"""What a term is: one of the parts whose sum is a latent function."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from pystan_mix.core.family import Family
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows

KINDS: dict[str, type["Term"]] = {}  # by the name that a saved file gives; each class adds itself


@dataclass(frozen=True, eq=False, kw_only=True)
class Term:
    """At some rows its value is known + columns · c + unseen, with c ~ Normal(0, scale).

    A subclass overrides whichever parts it has. Its fields are saved with a fit, so each is an
    array, a number, a string or a `Parameter`.
    """

    kind: ClassVar[str]  # which names its group in a fit's tree
    dims: ClassVar[dict[str, tuple[str, ...]]] = {}  # of any arrays there that users may read

    scale: Parameter | None = None  # without one, the coefficients have a prior sd of 1

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls

    @classmethod
    def asked_for(cls, family: Family, rows: Rows) -> list[Self]:
        """Return the terms of this kind that any model of these training rows must have."""
        return []

    @property
    def width(self) -> int:
        """How many coefficients it has."""
        return 0

    def columns(self, rows: Rows) -> np.ndarray:
        """Return what multiplies its coefficients, as (row, coefficient)."""
        return np.zeros((len(rows), 0))

    def known(self, rows: Rows) -> np.ndarray | None:
        """Return any part that has no coefficient, on the link's scale and in the units of y."""
        return None

    @property
    def n_normals(self) -> int:
        """How many random numbers a draw of its unseen part takes, or 0 if it has none."""
        return 0

    def unseen(self, columns: np.ndarray) -> np.ndarray:
        """Return the variance that these columns leave out at each row, for a scale of 1."""
        raise NotImplementedError

    def stand_in(self, rows: Rows, normals: np.ndarray) -> np.ndarray:
        """Return the unseen part over its sd, (..., row), from (..., n_normals) random numbers."""
        raise NotImplementedError
