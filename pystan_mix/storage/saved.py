"""From a posterior to its file, and back."""

import os
from collections.abc import Callable
from typing import Any

import xarray as xr

from pystan_mix.core.family import Family
from pystan_mix.core.findings import Diagnosis
from pystan_mix.core.job import Checkpoint, Settings
from pystan_mix.core.model_posterior import ModelPosterior
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.term import KINDS
from pystan_mix.families.catalogue import FAMILIES
from pystan_mix.families.zeros import WithZeros
from pystan_mix.gp import posterior as gp
from pystan_mix.network import posterior as network
from pystan_mix.online import posterior as online
from pystan_mix.stack import posterior as stack
from pystan_mix.storage import files
from pystan_mix.trees import posterior as trees

_MODELS: dict[str, Callable[[xr.DataTree, Settings, Family], ModelPosterior]] = {
    network.NetworkPosterior.model_name: network.restore,
    gp.GPPosterior.model_name: gp.restore,
    online.OnlinePosterior.model_name: online.restore,
}


class UnknownSetting(ValueError):
    """A saved header names an estimator or an argument that this release lacks."""


def save(path: str | os.PathLike[str], fit: Posterior, judged: Diagnosis | None = None) -> None:
    """Write a fit, atomically. If it has been `judged`, a reader is spared doing that again."""
    verdict = None
    if judged is not None:
        verdict = {"level": judged.verdict, "findings": list(map(str, judged.findings))}
    files.write(path, fit.tree, fit.header() | {"verdict": verdict})


def checkpoint_at(path: str | os.PathLike[str] | None) -> Checkpoint | None:
    """Return what keeps a saved fit up to date at `path`, if there is one."""
    return None if path is None else Checkpoint(path, save)


def restore(tree: xr.DataTree, header: Settings) -> Posterior:
    """Return the fit whose tree and header these are.

    Its draws are read at once, so that damage is met now and not at the first prediction.
    """
    family = _family(**header["family"])
    if header["model"] == stack.StackPosterior.model_name:
        members = tuple(
            restore(tree.children[f"member_{index}"].copy(), own)
            for index, own in enumerate(header["members"])
        )
        whole = stack.restore(tree, header, family, members)
        whole.n_draws  # noqa: B018
        return whole
    if header["model"] == trees.TreesPosterior.model_name:
        grown = trees.restore(tree, header, family)
        grown.ensemble  # noqa: B018
        return grown
    if header["model"] not in _MODELS:
        raise UnknownSetting(header["model"])
    for term in header.get("terms", {}).values():  # the online model has none
        if term["kind"] not in KINDS:
            raise UnknownSetting(f"the term {term['kind']}")
    fit = _MODELS[header["model"]](tree, header, family)
    fit.parameters  # noqa: B018
    return fit


def _family(name: str, zeros: bool = False, **fields: Any) -> Family:
    """Undo `Family.record`."""
    if name not in FAMILIES:
        raise UnknownSetting(f"the family {name}")
    family = FAMILIES[name](**fields)
    return WithZeros.of(family) if zeros else family
