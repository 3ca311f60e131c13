"""The section on convergence: R-hat and ESS, ArviZ's plots, divergences and tree depth."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.chains.posterior import ChainedPosterior
from pystan_mix.core.findings import Diagnosis
from pystan_mix.diagnostics.convergence import MAX_RHAT, MIN_ESS
from pystan_mix.report.canvas import WIDTH, embed, styled
from pystan_mix.report.page import (
    Block,
    Bullets,
    Gallery,
    Picture,
    Section,
    Table,
    converged_verdict,
)
from pystan_mix.words import counted, format_ess, format_rhat

_MOST_TRACED = 2000  # points in a panel, which keeps the file small
_MOST_PANELS = 5  # likewise
_FEWEST_PLOTTED = 50  # draws, for ArviZ's plots


def convergence_section(fit: ChainedPosterior, diagnosis: Diagnosis, introduction: str) -> Section:
    """Show the evidence behind `diagnosis`."""
    monitored, table = fit.monitored, fit.mixing
    rows = [
        (name, format_rhat(each.rhat), format_ess(each.bulk_ess), format_ess(each.tail_ess))
        for name, each in table.items()
    ]
    statistics = monitored["sample_stats"]
    n_chains, n_draws = statistics["diverging"].shape
    trajectories = (
        f"Divergences: {int(statistics['diverging'].sum()):,} in {n_chains * n_draws:,} draws. "
        f"Tree depth: {float(statistics['tree_depth'].mean()):.1f} on average and "
        f"{int(statistics['tree_depth'].max())} at most; "
        f"{float(statistics['reached_max_treedepth'].mean()):.0%} of the draws reached the limit."
    )
    blocks: list[Block] = [
        f"{introduction} It ran {counted(n_chains, 'chain')} of {counted(n_draws, 'draw')}. "
        f" To pass, R-hat must "
        f"be at most {MAX_RHAT} and the effective sample size (ESS) at least {MIN_ESS}. For the "
        "predictions the table has the worst over a sample of the rows.",
        Table(("Quantity", "R-hat", "Bulk ESS", "Tail ESS"), rows),
        trajectories,
    ]
    plotted = [name for name, each in table.items() if each.ess is not None][:_MOST_PANELS]
    if plotted and n_draws >= _FEWEST_PLOTTED:
        blocks.append(Gallery(_arviz_pictures(_scalar_panels(monitored, plotted))))
    else:
        blocks.append("The draws are too few, or vary too little, to plot.")
    blocks.append(Bullets("Notes", diagnosis.notes))
    verdict = converged_verdict(
        "Do the chains agree?",
        diagnosis.converged,
        f"The worst R-hat is {format_rhat(diagnosis.max_rhat)}, and the least effective sample "
        f"size is {format_ess(diagnosis.min_ess)}.",
    )
    return Section("Convergence", blocks, verdict)


def _scalar_panels(monitored: xr.DataTree, names: list[str]) -> xr.Dataset:
    """Return one series per name: of several elements, the one whose chains differ most."""
    panels = {}
    for name in names:
        values = monitored["posterior"][name].to_numpy()
        if values.ndim > 2:
            apart = values.mean(axis=1).var(axis=0) / values.var(axis=(0, 1))
            name, values = f"{name} (least settled)", values[..., apart.argmax()]
        panels[name] = (("chain", "draw"), values)
    return xr.Dataset(panels, {axis: monitored["posterior"][axis] for axis in ("chain", "draw")})


def _arviz_pictures(panels: xr.Dataset) -> list[Picture]:
    import arviz_plots

    every = -(-panels.sizes["chain"] * panels.sizes["draw"] // _MOST_TRACED)
    traces = _arviz_picture(
        arviz_plots.plot_trace,
        panels.isel(draw=slice(None, None, every)),
        "Traces. The chains should overlap, and show no drift.",
        visuals={"trace": {"linewidth": 0.5, "alpha": 0.8}, "divergence": False},
    )
    ranks = Picture("A rank plot compares chains, and there is only one.", "")
    if panels.sizes["chain"] > 1:
        ranks = _arviz_picture(
            arviz_plots.plot_rank,
            panels.isel(draw=slice(None, None, every)),
            "Ranks. Each chain's line stays nearly level if it covers what the others do.",
        )
    growth = _arviz_picture(
        arviz_plots.plot_ess_evolution,
        panels,
        "ESS, of the bulk (blue) and the tails (orange). It should grow in step with the draws.",
        n_points=8,
        visuals={"ylabel": False},
    )
    return [traces, ranks, growth]


def _arviz_picture(
    plot: Callable[..., Any], panels: xr.Dataset, caption: str, **options: Any
) -> Picture:
    from matplotlib import pyplot

    size = {"figsize": (WIDTH, 0.5 + 1.45 * len(panels)), "layout": "constrained"}
    before = set(pyplot.get_fignums())
    try:
        with styled(), pyplot.ioff(), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            collection = plot(
                xr.DataTree.from_dict({"posterior": panels}),
                backend="matplotlib",
                col_wrap=1,
                figure_kwargs=size,
                **options,
            )
            figure = collection.viz["figure"].item()
            for axes in figure.axes[:-1]:
                axes.set_xlabel("")
            return embed(figure, caption)
    except ValueError as error:
        return Picture(f"ArviZ could not draw this plot from these draws: {error}.", "")
    finally:
        for opened in set(pyplot.get_fignums()) - before:
            pyplot.close(opened)
