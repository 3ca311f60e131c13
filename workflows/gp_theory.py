"""Claim: with a_n = n^(1 / (2α + 1)), the posterior contracts in L²(ρ) at n^(-α / (2α + 1)), up to
a logarithm, although the Gaussian inputs are unbounded.

Draws the eigenvalues' decay (the paper's Figure 1) and the measured rate for α = 1 and 2. Also
tabulates the truncation error, the truth's RKHS norm, (A1), (A2), and the Wasserstein and
truncation terms. About a minute.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from common import parser, write_figure, write_table
from matplotlib.figure import Figure
from scipy import stats

from pystan_mix import TruncatedGPRegressor, theory

NOISE = 0.5
SMOOTHNESSES = (1, 2)
SIZES = (100, 300, 1000, 3000, 10_000, 30_000, 100_000)
MOST_ROWS_FOR_TERMS = 10_000
# The design is the standard normal (b = 1/4). Its mass beyond the grid is 2e-9.
GRID = np.linspace(-6, 6, 6001)
WEIGHTS = stats.norm.pdf(GRID) * (GRID[1] - GRID[0])


def truth(x: np.ndarray, smoothness: float) -> np.ndarray:
    """Return Σ m^-(α + 1/2) cos(m x + m²), which has every Sobolev smoothness below α."""
    return sum(m ** -(smoothness + 0.5) * np.cos(m * x + m * m) for m in range(1, 301))


def level(n: int, a: float) -> int:
    """Return the fewest terms that omit at most 1/n of the prior's variance."""
    decay_per_term = -np.log(theory.gp_truncation_error(1, a=a))
    return int(np.ceil(np.log(n) / decay_per_term))


def simulate(n: int, smoothness: float, repeat: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng([n, repeat])
    x = rng.normal(size=n)
    return x, truth(x, smoothness) + rng.normal(0, NOISE, n)


def contraction(n: int, smoothness: float, repeats: int) -> dict[str, Any]:
    """Measure sqrt(E ‖f - f_0‖²) under the posterior, and the error of its mean."""
    a = theory.gp_rescaling(n, smoothness)
    model = TruncatedGPRegressor(
        n_terms=level(n, a),
        smoothness=smoothness,
        amplitude=NOISE,
        noise=NOISE,
        method="exact",
        scale=False,
        progress=False,
    )
    truth_on_grid = truth(GRID, smoothness)
    squared_errors = []
    variances = []  # of f, so without the noise
    for repeat in range(repeats):
        x, y = simulate(n, smoothness, repeat)
        mean, sd = model.fit(x[:, None], y).predict(GRID[:, None], return_std=True)
        squared_errors.append(WEIGHTS @ np.square(mean - truth_on_grid))
        variances.append(WEIGHTS @ (sd**2 - NOISE**2))
    return {
        "smoothness": smoothness,
        "rows": n,
        "a": a,
        "terms": model.n_terms_,
        "error of the mean": np.sqrt(np.mean(squared_errors)),
        "posterior distance": np.sqrt(np.mean(squared_errors) + np.mean(variances)),
        "rate": theory.gp_contraction_rate(n, smoothness),
    }


def bound_terms(n: int, smoothness: float) -> dict[str, Any]:
    """Evaluate the bound for the whole process, at the radius log(n) times the rate."""
    a = theory.gp_rescaling(n, smoothness)
    k = level(n, a)
    eigenfunctions = theory.gp_eigenfunctions(GRID, 4 * k, a=a)
    theta = (WEIGHTS * truth(GRID, smoothness)) @ eigenfunctions  # the truth's coefficients
    x, y = simulate(n, smoothness, repeat=0)
    terms = theory.gp_posterior_terms(x, y, theta, k, a=a, noise=NOISE, truncated=False)
    radius = np.log(n) * theory.gp_contraction_rate(n, smoothness)
    wasserstein_term, truncation_term = terms.bound(radius)
    assumptions = theory.gp_assumptions(n, k, a=a)
    return {
        "smoothness": smoothness,
        "rows": n,
        "terms": k,
        "truncation error": theory.gp_truncation_error(k, a=a),
        "RKHS norm": theory.gp_rkhs_norm(theta[:k], a=a),
        "A1": assumptions.a1,
        "A2": assumptions.a2,
        "W²": terms.wasserstein,
        "posterior tail": terms.posterior_tail,
        "truth's tail": terms.truth_tail,
        "radius": radius,
        "T1": wasserstein_term,
        "T2": truncation_term,
    }


def slopes(measured: pd.DataFrame) -> list[dict[str, Any]]:
    """Return, for each smoothness, the power of n at which the rate and the distances fall."""
    lines = []
    for alpha, part in measured.groupby("smoothness"):
        line = {"smoothness": alpha}
        for name in ("rate", "posterior distance", "error of the mean"):
            slope, _ = np.polyfit(np.log(SIZES), np.log(part[name]), 1)
            line[name] = float(slope)
        lines.append(line)
    return lines


def draw(measured: pd.DataFrame) -> Figure:
    figure = Figure((9, 3.6), layout="constrained")
    decay, rate = figure.subplots(1, 2)
    for a in (0.5, 1, 2, 5, 10):
        decay.semilogy(theory.gp_eigenvalues(61, a=a), label=f"a = {a}")
    decay.set(xlabel="j", ylabel="eigenvalue λ$_j$", ylim=(1e-10, 30), title="Eigenvalues, b = 1/4")
    decay.legend(frameon=False, loc="upper right", ncols=3, fontsize=9)

    for alpha, part in measured.groupby("smoothness"):
        distance = part["posterior distance"]
        (curve,) = rate.loglog(SIZES, distance, "o-", label=f"measured, α = {alpha}")
        label = f"$n^{{-{alpha}/{2 * alpha + 1}}}$"
        rate.loglog(SIZES, part["rate"], "--", color=curve.get_color(), label=label)
    rate.set(xlabel="rows n", ylabel="distance to the truth in L²(ρ)", title="Contraction")
    rate.legend(frameon=False)
    return figure


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--repeats", type=int, default=4, help="data sets at each size")
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", "Some predictions go beyond")
    lines = [contraction(n, alpha, options.repeats) for alpha in SMOOTHNESSES for n in SIZES]
    measured = write_table(options.out, "gp_contraction", lines)
    small_sizes = [n for n in SIZES[::2] if n <= MOST_ROWS_FOR_TERMS]
    lines = [bound_terms(n, alpha) for alpha in SMOOTHNESSES for n in small_sizes]
    write_table(options.out, "gp_terms", lines)
    write_table(options.out, "gp_slopes", slopes(measured))
    write_figure(options.out, "gp_theory", draw(measured))


if __name__ == "__main__":
    main()
