"""Maximise an evidence, within bounds."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


def climb(
    loss: Loss, start: np.ndarray, bounds: np.ndarray, steps: int, level: float = 2e-3
) -> np.ndarray:
    """Descend a loss in nats, with its gradient, until two steps gain less than `level`."""
    # L-BFGS-B's first step is the gradient itself. Scaled to length 1, it cannot leap onto the
    # plateau where everything is noise.
    first_value, first_slope = loss(start)
    is_free = np.ptp(bounds, axis=1) > 0
    stretch = np.sqrt(max(float(np.linalg.norm(np.where(is_free, first_slope, 0))), 1.0))
    losses = [first_value]

    def stretched(offset: np.ndarray) -> tuple[float, np.ndarray]:
        if not offset.any():
            return first_value, first_slope / stretch
        value, slope = loss(start + offset / stretch)
        return value, slope / stretch

    def stop_when_level(intermediate_result: optimize.OptimizeResult) -> None:
        # In nats, since a relative tolerance would depend on the units of y.
        losses.append(intermediate_result.fun)
        if len(losses) > 2 and losses[-3] - losses[-1] < level:
            raise StopIteration

    best = optimize.minimize(
        stretched,
        np.zeros(len(start)),
        jac=True,
        method="L-BFGS-B",
        bounds=(bounds - start[:, None]) * stretch,
        callback=stop_when_level,
        options={"maxiter": steps, "maxfun": 2 * steps, "ftol": 0.0, "gtol": 1e-4 / stretch},
    )
    return np.clip(start + best.x / stretch, *bounds.T)
