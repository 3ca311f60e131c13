"""From a posterior to its file, and back."""

import os
from collections.abc import Callable
from functools import partial

import xarray as xr

from pystan_mix.core.job import Checkpoint, Settings
from pystan_mix.core.posterior import Posterior
from pystan_mix.families.catalogue import FAMILIES
from pystan_mix.gp import family_posterior as family_gp
from pystan_mix.gp import posterior as gp
from pystan_mix.network import posterior as network
from pystan_mix.network.family_posterior import FamilyNetworkPosterior
from pystan_mix.online import posterior as online
from pystan_mix.stack import posterior as stack
from pystan_mix.storage import files

# By the header's "model" or, for the models under plain normal noise, its estimator.
_MEMBERS: dict[str, Callable[..., Posterior]] = {
    "NetworkRegressor": network.restore,
    "TruncatedGPRegressor": gp.restore,
    "OnlineNetworkRegressor": online.restore,
    "family network": partial(network.restore, kind=FamilyNetworkPosterior),
    "family process": family_gp.restore,
}


class UnknownSetting(ValueError):
    """A saved header names an estimator or an argument that this release lacks."""


def save(path: str | os.PathLike[str], fit: Posterior) -> None:
    """Write a fit, atomically."""
    files.write(path, fit.tree, fit.header())


def checkpoint_at(path: str | os.PathLike[str] | None) -> Checkpoint | None:
    """Return what keeps a saved fit up to date at `path`, if there is one."""
    return None if path is None else Checkpoint(path, save)


def restore(tree: xr.DataTree, header: Settings) -> Posterior:
    """Return the fit whose tree and header these are."""
    if "members" in header:
        parts = enumerate(header["members"])
        members = (restore(tree.children[f"member_{i}"].copy(), each) for i, each in parts)
        found = stack.restore(tree, header, tuple(members))
        found.n_draws  # noqa: B018 - as below
        return found
    if (model := header.get("model", header["estimator"])) not in _MEMBERS:
        raise UnknownSetting(model)
    if (family := header["attributes"].get("family_", "normal")) not in FAMILIES:
        raise UnknownSetting(f"the family {family}")
    fit = _MEMBERS[model](tree, header)
    fit.parameters  # noqa: B018 - so that damage is met now, and not at the first prediction
    return fit
