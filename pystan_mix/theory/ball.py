"""The uniform prior on the unit ℓ1 ball, (22) of McDonald & Barron (arXiv 2411.17667)."""

import math
from numbers import Integral
from typing import Any


def ball_log_volume(d: int) -> float:
    """Return log(2^d / d!), the log volume of the ball in d dimensions; see (22)."""
    d = count("d", d)
    return d * math.log(2) - math.lgamma(d + 1)


def ball_variance(d: int) -> float:
    """Return v_d = 2 / ((d + 1)(d + 2)); the prior's covariance is v_d times the identity.

    Corrects the value printed after (82), which is the variance of a coordinate's magnitude.
    """
    d = count("d", d)
    return 2 / ((d + 1) * (d + 2))


def replicated_variance(d0: int, copies: int) -> float:
    """Return the prior variance of an input's total weight when each of d0 inputs is repeated.

    Remark 2, (126), widens the input to d = copies · d0. The copies' weights are uncorrelated,
    so their sum has variance copies · v_d (our derivation), which falls like 1 / copies.
    """
    d0, copies = count("d0", d0), count("copies", copies)
    return copies * ball_variance(copies * d0)


def count(name: str, value: Any) -> int:
    """Return a positive whole number as a Python int, whose products cannot wrap round."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name}={value!r} is not a count. Give a whole number of at least 1.")
    return int(value)
