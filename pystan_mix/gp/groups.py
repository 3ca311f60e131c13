"""The groups of a Gaussian process's DataTree. Saved files hold these names, so none may change."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.core.parameters import arrays, draws_dataset
from pystan_mix.engine.chains import Draws
from pystan_mix.gp.basis import Basis
from pystan_mix.gp.statistics import Spectrum

_POSTERIOR = {
    "coefficients": ("term",),
    "remainder": ("wave",),
    "amplitude": (),
    "noise": (),
    "length_scale": ("feature",),
}
_MODEL: Any = {
    "basis": {
        **dict.fromkeys(("centres", "widths", "length_scales"), ("feature",)),
        "design_precision": (),
        "degrees": ("term", "feature"),
    },
    "statistics": {
        "directions": ("direction", "term"),
        **dict.fromkeys(("singular_values", "projections"), ("direction",)),
        **dict.fromkeys(("residual", "rows"), ()),
    },
}


def model_tree(basis: Basis, spectrum: Spectrum, rows: dict[str, xr.Dataset]) -> xr.DataTree:
    """Return all that a fit holds but its draws."""
    groups = {
        group: xr.Dataset({name: (dims, getattr(part, name)) for name, dims in layout.items()})
        for (group, layout), part in zip(_MODEL.items(), (basis, spectrum), strict=True)
    }
    return xr.DataTree.from_dict(groups | rows)


def fields(tree: xr.DataTree, group: str) -> dict[str, Any]:
    """Return the fields of the "basis", or those of the "statistics"."""
    return {name: part if part.ndim else part.item() for name, part in arrays(tree, group).items()}


def draw_groups(draws: Draws, features: Sequence[str]) -> dict[str, xr.Dataset]:
    """Return "posterior" and, if the draws come from chains, "sample_stats"."""
    posterior = draws_dataset({k: (dims, draws[k]) for k, dims in _POSTERIOR.items() if k in draws})
    if "length_scale" in draws:
        posterior = posterior.assign_coords(feature=np.array(features, dtype=object))
    statistics = {name: ((), values) for name, values in draws.items() if name not in _POSTERIOR}
    return {"posterior": posterior} | (
        {"sample_stats": draws_dataset(statistics)} if statistics else {}
    )


def read_draws(tree: xr.DataTree) -> Draws:
    """Undo `draw_groups`."""
    return arrays(tree, "posterior") | arrays(tree, "sample_stats")
