"""The groups of a Gaussian process's DataTree. Saved files hold these names, so none may change."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.engine.chains import Draws
from pystan_mix.estimators.chained import draws_dataset
from pystan_mix.gp.basis import Basis
from pystan_mix.gp.statistics import Spectrum

_POSTERIOR = {
    "coefficients": ("term",),
    "remainder": ("wave",),
    "amplitude": (),
    "noise": (),
    "length_scale": ("feature",),
}


def model_groups(basis: Basis, spectrum: Spectrum) -> dict[str, xr.Dataset]:
    return {
        "basis": xr.Dataset(
            {
                "centres": ("feature", basis.centres),
                "widths": ("feature", basis.widths),
                "design_precision": float(basis.design_precision),
                "length_scales": ("feature", basis.length_scales),
                "degrees": (("term", "feature"), basis.degrees),
            }
        ),
        "statistics": xr.Dataset(
            {
                "directions": (("direction", "term"), spectrum.directions),
                "singular_values": ("direction", spectrum.singular_values),
                "projections": ("direction", spectrum.projections),
                "residual": spectrum.residual,
                "rows": spectrum.rows,
            }
        ),
    }


def read_model(tree: xr.DataTree) -> tuple[Basis, Spectrum]:
    """Undo `model_groups`."""

    def fields(group: str) -> dict[str, Any]:
        parts = tree[group].items()
        return {str(name): part.to_numpy() if part.ndim else part.item() for name, part in parts}

    return Basis(**fields("basis")), Spectrum(**fields("statistics"))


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
    groups = [tree[name] for name in ("posterior", "sample_stats") if name in tree.children]
    return {str(name): part.to_numpy() for group in groups for name, part in group.items()}
