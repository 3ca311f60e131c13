"""An exposure, such as the years at risk, which multiplies the mean of a count or an amount."""

from typing import Self

import numpy as np

from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Request, Term

_LOG_OF_ZERO = -2000.0  # finite, and yet it leaves a mean of exactly zero


class Exposure(Term):
    """The log of each row's exposure. Rows that give none have an exposure of 1."""

    kind = "exposure"

    @classmethod
    def asked_for(cls, request: Request) -> list[Self]:
        """Even without an exposure, a fit of counts may be asked to predict for one."""
        family = request.family
        may_have_one = family.support.discrete or request.rows.exposure is not None
        return [cls()] if may_have_one and "exposure" in family.accepts else []

    def known(self, rows: Rows) -> np.ndarray | None:
        if rows.exposure is None:
            return None
        exposure = np.nan_to_num(rows.exposure, nan=1.0)  # the caller blanks such a row's answer
        return np.log(exposure, out=np.full(len(rows), _LOG_OF_ZERO), where=exposure > 0)
