"""Do groups of rows differ by more than a smooth function of the inputs explains?"""

import numpy as np

from pystan_mix.gp.evidence import Evidence, Target
from pystan_mix.solvers.climbing import scoring

_SHARE = 0.25  # of the unexplained variance, from which the groups' effects matter
_NATS = 4.8  # that they must add to the evidence, which happens by chance once in a thousand
_LOG_LENGTHS = (-10, 5)  # the range of the length scales, in sds of the inputs
_LOG_SDS = (-5, 2.5)  # and of the amplitude, the groups' sd and the noise, in sds of y
_LEVEL = 0.01  # nats that a step must promise
_STEPS = 60


def group_share(inputs: np.ndarray, y: np.ndarray, labels: np.ndarray) -> float:
    """Return the groups' share of the unexplained variance, or 0 unless it is large and sure."""
    y = np.clip(y, *np.quantile(y, [0.01, 0.99]))
    if not np.ptp(y):
        return 0.0
    x = _standardised(inputs[:, np.ptp(inputs, axis=0) > 0])
    n, d = x.shape
    targets = [Target(_standardised(y), variances=np.ones(n))]
    same_group = (labels[:, None] == labels).astype(float)

    def best(start: np.ndarray, effects: list[np.ndarray]) -> tuple[float, np.ndarray]:
        evidence = Evidence("squared_exponential", x, targets, np.zeros((n, n)), effects)
        bounds = np.array([_LOG_LENGTHS] * d + [_LOG_SDS] * (len(start) - d))
        point = scoring(evidence, np.clip(start, *bounds.T), bounds, _STEPS, _LEVEL)
        return evidence(point).height, point

    # A point holds the logs of the length scales, the amplitude, the groups' sd and the noise.
    lengths = np.full(d, np.log(2 * np.sqrt(d)))
    with_groups, point = best(np.r_[lengths, 0, -1, -1], [same_group])
    group_variance, noise_variance = np.exp(2 * point[-2:])
    share = float(group_variance / (group_variance + noise_variance))
    if share < _SHARE:
        return 0.0
    # From long scales and short ones too, since a poor optimum here would be a false alarm.
    starts = [np.delete(point, -2), np.r_[lengths - 1, -0.5, -1.5], np.r_[lengths - 2, -1, -2]]
    without_groups = max(best(start, [])[0] for start in starts)
    return share if with_groups - without_groups > _NATS else 0.0


def _standardised(values: np.ndarray) -> np.ndarray:
    small = values / np.abs(values).max(axis=0)  # so that no square overflows
    return (small - small.mean(axis=0)) / small.std(axis=0)
