"""Where is p(xi) log-concave, and where do the samplers mix? About 7 minutes on two cores.

The paper's model (tanh, V = gain = 1) with K = d, on 32 rows whose target no such network can
fit, over a grid of beta * n and K * d. T is measured at xi drawn from the fit, and at the xi that
puts every neuron at their average, which lies between modes if there are several.
The same rows are also audited under the Laplace prior, and as labels.
"""

import warnings
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from common import parser, remembered, write_figure, write_table
from matplotlib import pyplot

from pystan_mix import Coupling, NetworkClassifier, NetworkRegressor, theory

ROWS = 32
STRENGTHS = (1, 10, 100, 1000, 10_000)  # beta * n
WIDTHS = (2, 4, 8, 16)  # K = d
COLOURS = {"holds": "#2e8b57", "undecided": "#c9ced6", "violated": "#b3261e"}


def rows_of(width: int) -> tuple[np.ndarray, np.ndarray]:
    X = np.random.default_rng(width).uniform(-1, 1, (ROWS, width - 1))
    return X, np.where(np.abs(X[:, 0]) > 0.3, 1.0, -1.0)


def worst_of(curvatures: Any) -> Any:
    return max(curvatures, key=lambda each: (list(COLOURS).index(each.verdict), each.estimate))


def variant(name: str, strength: int, width: int) -> dict[str, Any]:
    """A label's information is at most 1/4, so V² n / 4 stands for βn."""
    model: Any = NetworkRegressor(width, "tanh", 1, 1, (ROWS / strength) ** 0.5, prior="laplace")
    if name == "bernoulli":
        model = NetworkClassifier(width, "tanh", (4 * strength / ROWS) ** 0.5, 1, trend=False)
    model.set_params(scale=False, warmup=150, draws=200, random_state=0, progress=False)
    worst = worst_of(model.fit(*rows_of(width)).audit(points=3, draws=300).curvatures)
    row = {"model": name, "beta n": strength, "Kd": width**2, "rho": model.rho_}
    return row | vars(worst)


def measure(strength: int, width: int) -> dict[str, Any]:
    X, y = rows_of(width)
    model = {"n_neurons": width, "variation": 1.0, "gain": 1.0, "noise": (ROWS / strength) ** 0.5}
    run = {"scale": False, "chains": 4, "warmup": 150, "draws": 400, "progress": False}
    fits = {
        sampler: NetworkRegressor(sampler=sampler, random_state=0, **model, **run).fit(X, y)
        for sampler in ("direct", "gibbs")
    }
    design = np.c_[np.ones(ROWS), X]
    average = fits["direct"].datatree_["posterior"]["weights"].mean(("chain", "draw", "neuron"))
    between = np.tile(design @ average.to_numpy()[:, None], width)
    curvatures = [
        *fits["direct"].audit(points=2, draws=300).curvatures,
        Coupling(design, y, **model).curvature(between, draws=1200, random_state=0),
    ]
    worst = worst_of(curvatures)
    row = {"beta n": strength, "Kd": width**2, "rho": fits["gibbs"].rho_, "T": worst.estimate}
    row |= {"lower": worst.lower, "upper": worst.upper, "verdict": worst.verdict}
    for sampler, fit in fits.items():
        diagnosis = fit.diagnose()
        row |= {f"{sampler} R-hat": diagnosis.max_rhat, f"{sampler} ESS": diagnosis.min_ess}
    return row


def certified_sizes(strength: float) -> tuple[float, float]:
    """Return the fewest weights that Theorem 7 covers, and that H* does with K = d."""
    scales = {"n_rows": ROWS, "y_max": 1.0, "variation": 1.0, "noise": (ROWS / strength) ** 0.5}
    sizes = theory.theorem7_sizes(**scales)
    for width in np.unique(np.geomspace(2, 1e7, 400).astype(int)):
        rho = theory.restriction_f2(width**-2.0) * theory.paper_rho(
            y_max=1.0, n_neurons=width, variation=1.0, noise=scales["noise"]
        )
        network = {"n_neurons": width, "n_inputs": width, "gain": 1.0, "activation": "tanh"}
        if theory.tight_bound(**scales, **network, rho=rho, delta=width**-2.0) <= 1:
            break
    return (float(sizes[0]) * sizes[1] if sizes else np.nan), float(width) ** 2


def draw(table: pd.DataFrame) -> Any:
    figure, panels = pyplot.subplots(2, 2, figsize=(9.5, 7), layout="constrained")
    proofs, curvature, *mixing = panels.ravel()
    strengths = np.geomspace(1, 1e4, 60)
    theorem, tight = np.transpose([certified_sizes(each) for each in strengths])
    proofs.fill_between(strengths, tight, 1e14, color="#2e8b57", alpha=0.2, label="H* ≤ 1")
    proofs.fill_between(strengths, theorem, 1e14, color="#2e8b57", alpha=0.6, label="Theorem 7")
    proofs.scatter(table["beta n"], table["Kd"], c=table["verdict"].map(COLOURS), s=22)
    proofs.set(xscale="log", yscale="log", ylim=(1, 1e14), xlabel="βn", ylabel="Kd")
    proofs.set_title("Proved (restricted coupling), and measured")
    proofs.legend(loc="upper left")

    def cells(axes: Any, colours: Any, texts: Any, title: str) -> None:
        x, y = np.log10(table["beta n"]), np.log2(table["Kd"]) / 2
        axes.bar(x, 0.94, 0.94, y - 0.47, color=list(colours), alpha=0.55)
        for at in zip(x, y, texts, strict=True):
            axes.text(*at, ha="center", va="center", fontsize=8)
        axes.set_xticks(np.log10(STRENGTHS), [f"{each:,}" for each in STRENGTHS])
        axes.set_yticks(np.log2(WIDTHS), np.square(WIDTHS))
        axes.set(xlabel="βn", ylabel="Kd", title=title)

    texts = [
        f"{row.T:.2f}\n{row.lower:.2f}–{row.upper:.2f}" if row.upper > 0.1 else f"{row.T:.1g}"
        for row in table.itertuples()
    ]
    cells(curvature, table["verdict"].map(COLOURS), texts, "T: holds (green), violated (red)")
    for axes, sampler in zip(mixing, ("gibbs", "direct"), strict=True):
        rhat, ess = table[f"{sampler} R-hat"], table[f"{sampler} ESS"]
        texts = [f"{r:.2f}\n{e:,.0f}" for r, e in zip(rhat, ess, strict=True)]
        colours = pyplot.get_cmap("RdYlGn")(np.clip(np.log10(ess) / 2 - 0.5, 0, 1))
        cells(axes, colours, texts, f"{sampler}: R-hat, and ESS of 1,600 draws")
    return figure


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only-variants", action="store_true")
    out = (given := options.parse_args()).out
    warnings.simplefilter("ignore")
    cells = product(("laplace", "bernoulli"), STRENGTHS, WIDTHS)
    rows = [remembered(out, "phase-{}-{}-{}".format(*c), partial(variant, *c)) for c in cells]
    write_table(out, "phase_variants", rows)
    if given.only_variants:
        return
    rows = [
        remembered(out, f"phase-{strength}-{width}", partial(measure, strength, width))
        for width in WIDTHS
        for strength in STRENGTHS
    ]
    write_figure(out, "phase_map", draw(write_table(out, "phase_map", rows)))


if __name__ == "__main__":
    main()
