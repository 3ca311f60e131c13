"""The uniform prior on the unit ℓ1 ball, (22) of McDonald & Barron (arXiv 2411.17667)."""

import math

from .numeric import count


def ball_log_volume(d: int) -> float:
    """Return log(2^d / d!), the log volume of the ball in d dimensions; see (22).

    Args:
        d: The dimension of a weight vector, counting the intercept.

    Returns:
        The natural logarithm of the volume.
    """
    d = count("d", d)
    return d * math.log(2) - math.lgamma(d + 1)


def ball_variance(d: int) -> float:
    """Return v_d = 2 / ((d + 1)(d + 2)); the prior's covariance is v_d times the identity.

    Corrects the value printed after (82), which is the variance of a coordinate's magnitude.

    Args:
        d: The dimension of a weight vector, counting the intercept.

    Returns:
        The variance of one coordinate of a uniform point in the unit ℓ1 ball.
    """
    d = count("d", d)
    return 2 / ((d + 1) * (d + 2))


def replicated_variance(d0: int, copies: int) -> float:
    """Return the prior variance of an input's total weight when each of d0 inputs is repeated.

    Remark 2, (126), widens the input to d = copies · d0. The copies' weights are uncorrelated,
    so their sum has variance copies · v_d (our derivation), which falls like 1 / copies.

    Args:
        d0: The number of distinct inputs, counting the intercept.
        copies: How many times each input appears.

    Returns:
        The variance of the sum of one input's weights.
    """
    d0 = count("d0", d0)
    copies = count("copies", copies)
    return copies * ball_variance(copies * d0)
