"""The section on convergence: R-hat and ESS, ArviZ's plots, divergences and tree depth."""

import math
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
from pystan_mix.report.privacy import LabelMask
from pystan_mix.words import counted, format_ess, format_rhat

# A panel shows about this many points at most, which keeps the file small.
_MOST_TRACED = 2000
# A plot has at most this many panels, for the same reason.
_MOST_PANELS = 5
# ArviZ's plots need this many draws in each chain.
_FEWEST_PLOTTED = 50


def convergence_section(fit: ChainedPosterior, diagnosis: Diagnosis, introduction: str) -> Section:
    """Show the evidence behind `diagnosis`."""
    monitored = fit.monitored
    mixing_by_name = fit.mixing
    rows = [
        (name, format_rhat(mixing.rhat), format_ess(mixing.bulk_ess), format_ess(mixing.tail_ess))
        for name, mixing in mixing_by_name.items()
    ]
    statistics = monitored["sample_stats"]
    n_chains, n_draws = statistics["diverging"].shape
    blocks: list[Block] = [
        f"{introduction} It ran {counted(n_chains, 'chain')} of {counted(n_draws, 'draw')}.  "
        f"To pass, R-hat must be at most {MAX_RHAT} and the effective sample size (ESS) at least "
        f"{MIN_ESS}. For the predictions the table has the worst over a sample of the rows.",
        Table(("Quantity", "R-hat", "Bulk ESS", "Tail ESS"), rows),
        _describe_trajectories(statistics),
    ]
    measurable = [name for name, mixing in mixing_by_name.items() if mixing.ess is not None]
    # A panel's title is part of a picture, where the page cannot hide a label.
    mask = LabelMask(fit.encoder)
    plotted = [name for name in measurable if not mask.is_needed_in(name)][:_MOST_PANELS]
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


def _describe_trajectories(statistics: xr.DataTree | xr.DataArray) -> str:
    """Put the divergences and tree depths of the group "sample_stats" into words."""
    diverging = statistics["diverging"]
    tree_depth = statistics["tree_depth"]
    share_at_limit = float(statistics["reached_max_treedepth"].mean())
    return (
        f"Divergences: {int(diverging.sum()):,} in {diverging.size:,} draws. "
        f"Tree depth: {float(tree_depth.mean()):.1f} on average and {int(tree_depth.max())} at "
        f"most; {share_at_limit:.0%} of the draws reached the limit."
    )


def _scalar_panels(monitored: xr.DataTree, names: list[str]) -> xr.Dataset:
    """Return one series per name: of several elements, the one whose chains differ most."""
    posterior = monitored["posterior"]
    axes = ("chain", "draw")
    panels = {}
    for name in names:
        values = posterior[name].to_numpy()
        if values.ndim > 2:
            between_chains = values.mean(axis=1).var(axis=0)
            overall = values.var(axis=(0, 1))
            least_settled = (between_chains / overall).argmax()
            panels[f"{name} (least settled)"] = (axes, values[..., least_settled])
        else:
            panels[name] = (axes, values)
    return xr.Dataset(panels, coords={axis: posterior[axis] for axis in axes})


def _arviz_pictures(panels: xr.Dataset) -> list[Picture]:
    """Return the plots of the traces, of the ranks, and of how the ESS grew."""
    import arviz_plots

    n_chains = panels.sizes["chain"]
    thinning = math.ceil(n_chains * panels.sizes["draw"] / _MOST_TRACED)
    thinned = panels.isel(draw=slice(None, None, thinning))
    traces = _arviz_picture(
        arviz_plots.plot_trace,
        thinned,
        "Traces. The chains should overlap, and show no drift.",
        visuals={"trace": {"linewidth": 0.5, "alpha": 0.8}, "divergence": False},
    )
    if n_chains > 1:
        ranks = _arviz_picture(
            arviz_plots.plot_rank,
            thinned,
            "Ranks. Each chain's line stays nearly level if it covers what the others do.",
        )
    else:
        ranks = Picture("A rank plot compares chains, and there is only one.", address="")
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
    """Return one of ArviZ's plots, or else a caption that says why it could not be drawn."""
    from matplotlib import pyplot

    figure_options = {"figsize": (WIDTH, 0.5 + 1.45 * len(panels)), "layout": "constrained"}
    already_open = set(pyplot.get_fignums())
    try:
        with styled(), pyplot.ioff(), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            collection = plot(
                xr.DataTree.from_dict({"posterior": panels}),
                backend="matplotlib",
                col_wrap=1,
                figure_kwargs=figure_options,
                **options,
            )
            figure = collection.viz["figure"].item()
            # The panels are stacked, so only the lowest needs to name the horizontal axis.
            for axes in figure.axes[:-1]:
                axes.set_xlabel("")
            return embed(figure, caption)
    except ValueError as error:
        return Picture(f"ArviZ could not draw this plot from these draws: {error}.", address="")
    finally:
        # ArviZ draws through pyplot, which keeps every figure until it is closed.
        for opened in set(pyplot.get_fignums()) - already_open:
            pyplot.close(opened)
