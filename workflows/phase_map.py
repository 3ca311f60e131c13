"""Where is p(xi) log-concave, and where do the samplers mix? About 7 minutes on two cores.

The paper's model (tanh, V = gain = 1) with K = d, on 32 rows whose target no such network can
fit, over a grid of beta * n and K * d. T is measured at xi drawn from the fit, and at the xi that
puts every neuron at their average, which lies between modes if there are several.
The same rows are also audited under the Laplace prior, and as labels. The real tables are those of
`audit.py`, so run this too from the root with PYTHONPATH=.
"""

import warnings
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from audit import TABLES, real_table
from common import parser, remembered, write_figure, write_table
from matplotlib import pyplot

from pystan_mix import Coupling, NetworkClassifier, NetworkRegressor, theory

ROWS = 32
STRENGTHS = (1, 10, 100, 1000, 10_000)  # beta * n
WIDTHS = (2, 4, 8, 16)  # K = d
VERDICTS = ("holds", "undecided", "violated")  # from the best to the worst
COLOURS = {"holds": "#2e8b57", "undecided": "#c9ced6", "violated": "#b3261e"}
MOST_WEIGHTS = 1e14  # at the top of the first panel


def rows_of(width: int) -> tuple[np.ndarray, np.ndarray]:
    X = np.random.default_rng(width).uniform(-1, 1, (ROWS, width - 1))
    return X, np.where(np.abs(X[:, 0]) > 0.3, 1.0, -1.0)


def noise_at(strength: float) -> float:
    """Return the noise's sd, 1 / √β, at which βn is `strength`."""
    return (ROWS / strength) ** 0.5


def worst_of(curvatures: Any) -> Any:
    """Return the largest among those with the worst verdict."""

    def badness(curvature: Any) -> tuple[int, float]:
        return VERDICTS.index(curvature.verdict), curvature.estimate

    return max(curvatures, key=badness)


def variant(name: str, strength: int, width: int) -> dict[str, Any]:
    """Audit the rows under the "laplace" prior, or as "bernoulli" labels."""
    model: Any
    if name == "bernoulli":
        # A label's information is at most 1/4, so V² n / 4 stands for βn.
        variation = (4 * strength / ROWS) ** 0.5
        model = NetworkClassifier(
            width, activation="tanh", variation=variation, gain=1, trend=False
        )
    else:
        model = NetworkRegressor(
            width, activation="tanh", variation=1, gain=1, noise=noise_at(strength), prior="laplace"
        )
    model.set_params(scale=False, warmup=150, draws=200, random_state=0, progress=False)
    X, y = rows_of(width)
    audit = model.fit(X, y).audit(points=3, draws=300)
    line = {"model": name, "beta n": strength, "Kd": width**2, "rho": model.rho_}
    return line | vars(worst_of(audit.curvatures))


def xi_between_modes(fit: NetworkRegressor, design: np.ndarray, width: int) -> np.ndarray:
    """Return the xi, (row, neuron), that puts every neuron at their posterior average."""
    average = fit.datatree_["posterior"]["weights"].mean(("chain", "draw", "neuron"))
    return np.tile(design @ average.to_numpy()[:, None], width)


def measure(strength: int, width: int) -> dict[str, Any]:
    X, y = rows_of(width)
    model: Any = {"n_neurons": width, "variation": 1.0, "gain": 1.0, "noise": noise_at(strength)}
    run: Any = {"scale": False, "chains": 4, "warmup": 150, "draws": 400, "progress": False}
    fits = {
        sampler: NetworkRegressor(sampler=sampler, random_state=0, **model, **run).fit(X, y)
        for sampler in ("direct", "gibbs")
    }
    design = np.c_[np.ones(ROWS), X]
    between = xi_between_modes(fits["direct"], design, width)
    at_draws = fits["direct"].audit(points=2, draws=300).curvatures
    at_between = Coupling(design, y, **model).curvature(between, draws=1200, random_state=0)
    worst = worst_of([*at_draws, at_between])
    line = {
        "beta n": strength,
        "Kd": width**2,
        "rho": fits["gibbs"].rho_,
        "conjectured": fits["gibbs"].posterior_.network.relaxation_steps(fits["gibbs"].rho_),
        "T": worst.estimate,
        "lower": worst.lower,
        "upper": worst.upper,
        "verdict": worst.verdict,
    }
    for sampler, fit in fits.items():
        diagnosis = fit.diagnose()
        line[f"{sampler} R-hat"] = diagnosis.max_rhat
        line[f"{sampler} ESS"] = diagnosis.min_ess
    return line


def fewest_weights_by_theorem7(strength: float) -> float:
    """Return the least Kd that Theorem 7 covers, or NaN if it covers none."""
    sizes = theory.theorem7_sizes(n_rows=ROWS, y_max=1.0, variation=1.0, noise=noise_at(strength))
    if sizes is None:
        return np.nan
    n_neurons, n_inputs = sizes
    return float(n_neurons) * n_inputs


def fewest_weights_by_tight_bound(strength: float) -> float:
    """Return the least Kd, on a grid with K = d, at which H* is at most 1."""
    scales: Any = {"y_max": 1.0, "variation": 1.0, "noise": noise_at(strength)}
    for width in np.unique(np.geomspace(2, 1e7, 400).astype(int)):
        delta = width**-2.0
        rho: Any = theory.restriction_f2(delta) * theory.paper_rho(n_neurons=width, **scales)
        network = {"n_neurons": width, "n_inputs": width, "gain": 1.0, "activation": "tanh"}
        if theory.tight_bound(n_rows=ROWS, **scales, **network, rho=rho, delta=delta) <= 1:
            break
    return float(width) ** 2


def draw_proofs(axes: Any, table: pd.DataFrame, real: pd.DataFrame) -> None:
    strengths = np.geomspace(1, real["beta n"].max(), 60)
    theorem = [fewest_weights_by_theorem7(strength) for strength in strengths]
    tight = [fewest_weights_by_tight_bound(strength) for strength in strengths]
    green = COLOURS["holds"]
    axes.fill_between(strengths, tight, MOST_WEIGHTS, color=green, alpha=0.2, label="H* ≤ 1")
    axes.fill_between(strengths, theorem, MOST_WEIGHTS, color=green, alpha=0.6, label="Theorem 7")
    axes.scatter(table["beta n"], table["Kd"], c=table["verdict"].map(COLOURS), s=22)
    axes.scatter(real["beta n"], real["Kd"], c=real["verdict"].map(COLOURS), s=22, marker="^")
    axes.set(xscale="log", yscale="log", ylim=(1, MOST_WEIGHTS), xlabel="βn", ylabel="Kd")
    axes.set_title("Proved (restricted), and measured (▲ real tables)")
    axes.legend(loc="upper left")


def draw_cells(axes: Any, table: pd.DataFrame, colours: Any, texts: list[str], title: str) -> None:
    """Draw a coloured square, with its text, for each line of the table."""
    xs = np.log10(table["beta n"])
    ys = np.log2(table["Kd"]) / 2
    side = 0.94
    axes.bar(xs, height=side, width=side, bottom=ys - side / 2, color=list(colours), alpha=0.55)
    for x, y, text in zip(xs, ys, texts, strict=True):
        axes.text(x, y, text, ha="center", va="center", fontsize=8)
    axes.set_xticks(np.log10(STRENGTHS), [f"{strength:,}" for strength in STRENGTHS])
    axes.set_yticks(np.log2(WIDTHS), np.square(WIDTHS))
    axes.set(xlabel="βn", ylabel="Kd", title=title)


def draw_curvature(axes: Any, table: pd.DataFrame) -> None:
    texts = []
    for estimate, lower, upper in zip(table["T"], table["lower"], table["upper"], strict=True):
        if upper > 0.1:
            texts.append(f"{estimate:.3f}\n{lower:.3f}–\n{upper:.3f}")
        else:
            texts.append(f"{estimate:.1g}")
    colours = table["verdict"].map(COLOURS)
    draw_cells(axes, table, colours, texts, "T: holds (green), violated (red)")


def draw_conjecture(axes: Any, table: pd.DataFrame, real: pd.DataFrame) -> None:
    """Set T against the bound that it would have if xi never widened the prior, (82)."""
    bounds = np.geomspace(table["conjectured"].min(), 2, 200)
    axes.plot(bounds, bounds - 1, color="black", linewidth=1, label="the conjectured bound")
    axes.axhline(0, color="grey", linestyle="--", linewidth=1)
    for points, ratios, marker in ((table, table["T"], "o"), (real, real["estimate"], "^")):
        colours = points["verdict"].map(COLOURS)
        axes.scatter(points["conjectured"], ratios - 1, c=colours, s=22, marker=marker)
    axes.set_yscale("symlog", linthresh=1e-3)
    axes.set(xscale="log", xlabel="ρ λ_max(X'X) v_d", ylabel="T − 1")
    axes.set_title("T against its conjectured bound (▲ real tables)")
    axes.legend(loc="center left")


def draw_mixing(axes: Any, table: pd.DataFrame, sampler: str) -> None:
    rhats = table[f"{sampler} R-hat"]
    sizes = table[f"{sampler} ESS"]
    texts = [f"{rhat:.2f}\n{ess:,.0f}" for rhat, ess in zip(rhats, sizes, strict=True)]
    greenness = np.clip(np.log10(sizes) / 2 - 0.5, 0, 1)  # from an ESS of 10 to one of 1,000
    colours = pyplot.get_cmap("RdYlGn")(greenness)
    draw_cells(axes, table, colours, texts, f"{sampler}: R-hat, and ESS of 1,600 draws")


def draw(table: pd.DataFrame, real: pd.DataFrame) -> Any:
    layout: Any = [["proofs", "T"], ["conjecture", "conjecture"], ["gibbs", "direct"]]
    figure, panels = pyplot.subplot_mosaic(layout, figsize=(9.5, 10), layout="constrained")
    draw_proofs(panels["proofs"], table, real)
    draw_curvature(panels["T"], table)
    draw_conjecture(panels["conjecture"], table, real)
    for sampler in ("gibbs", "direct"):
        draw_mixing(panels[sampler], table, sampler)
    return figure


def variant_lines(out: Path) -> list[dict[str, Any]]:
    lines = []
    for name, strength, width in product(("laplace", "bernoulli"), STRENGTHS, WIDTHS):
        key = f"phase-{name}-{strength}-{width}"
        lines.append(remembered(out, key, partial(variant, name, strength, width)))
    return lines


def map_lines(out: Path) -> list[dict[str, Any]]:
    lines = []
    for width, strength in product(WIDTHS, STRENGTHS):
        key = f"phase-{strength}-{width}"
        lines.append(remembered(out, key, partial(measure, strength, width)))
    return lines


def main() -> None:
    arguments = parser(__doc__, needs_data=True)
    arguments.add_argument("--only-variants", action="store_true")
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    write_table(options.out, "phase_variants", variant_lines(options.out))
    if options.only_variants:
        return
    table = write_table(options.out, "phase_map", map_lines(options.out))
    real = [real_table(options.data, options.out, name)["points"] for name in TABLES]
    write_figure(options.out, "phase_map", draw(table, pd.concat(map(pd.DataFrame, real))))


if __name__ == "__main__":
    main()
