"""One network's values in NumPy, and the geometry of its inputs."""

from typing import Any

import numpy as np

ACTIVATIONS = ("tanh", "squared_relu")
_BLOCK = 2**16  # numbers in a temporary array: few enough to stay in the second-level cache


def activate(activation: str, inner: np.ndarray) -> np.ndarray:
    """Return psi(inner)."""
    return np.tanh(inner) if activation == "tanh" else np.square(np.maximum(inner, 0))


def outer_signs(activation: str, n_neurons: int) -> np.ndarray:
    """Return the signs of c_k. Unless psi is odd, the second half is negative (Remark 3)."""
    if activation == "tanh":
        return np.ones(n_neurons)
    return np.repeat([1.0, -1.0], n_neurons // 2)


def evaluate(
    activation: str,
    X: np.ndarray,
    weights: np.ndarray,
    variation: Any,
    gain: Any,
    precision: type = float,
) -> np.ndarray:
    """Return f, McDonald & Barron (1), of shape (..., n) for weights of shape (..., K, d).

    `variation` and `gain` broadcast against the leading axes. `precision` is that of the sums.

    BLAS orders a row's sums by the row's place in the block, so other rows can change its last
    digits. A sum of m terms errs by at most m eps / 2 times the sum of their sizes (Higham 2002,
    section 3.1). So for tanh, with |x| <= 1 and w in the ball, two values of one row differ by at
    most about eps * variation * (gain * d + K).
    """
    *leading, K, d = weights.shape
    stacked = weights.reshape(-1, K, d)
    gains = np.broadcast_to(gain, leading).reshape(-1, 1, 1)
    signs: np.ndarray = outer_signs(activation, K).astype(precision)
    n = len(X)
    rows = max(1, min(n, 256, _BLOCK // K))
    X = X.astype(precision, copy=False)
    values = np.empty((len(stacked), n))
    draws = max(1, _BLOCK // (K * rows))
    memory = np.empty(draws * K * rows, precision)  # reused: fresh pages cost as much as the sums
    for first in range(0, len(stacked), draws):
        some = slice(first, first + draws)
        scaled = (gains[some] * stacked[some]).reshape(-1, d).astype(precision, copy=False)
        for top in range(0, n, rows):
            block = X[top : top + rows].T
            room = memory[: len(scaled) * block.shape[1]].reshape(len(scaled), -1)
            inner = np.matmul(scaled, block, out=room).reshape(-1, K, block.shape[1])
            if activation == "tanh":
                np.tanh(inner, out=inner)
            else:
                np.square(np.maximum(inner, 0, out=inner), out=inner)
            values[some, top : top + rows] = signs @ inner
    return np.asarray(variation)[..., None] / K * values.reshape(*leading, n)


def root_of(X: np.ndarray) -> np.ndarray:
    """Return orthogonal rows A with A'A = X'X, the longest first."""
    _, singular, right = np.linalg.svd(X, full_matrices=False)
    rank = max(1, int((singular > 1e-10 * singular[0]).sum()))
    root = singular[:rank, None] * right[:rank]
    return root * np.where(root[:, :1] < 0, -1, 1)
