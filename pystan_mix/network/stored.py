"""A network's draws as groups of a DataTree. Saved files hold these names, so none may change."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.core.draws import ParameterDraws, draws_dataset
from pystan_mix.core.priors import Parameter
from pystan_mix.engine.sampler import Draws
from pystan_mix.network.model import Network
from pystan_mix.network.split import Split

# `Direct` rounds these, so that they pack well.
_COMPRESSED = (("posterior", "weights"), ("sample_stats", "xi_leading"))


def named_scalars(network: Network) -> tuple[Parameter, ...]:
    """Return the scalars that each have a variable of their own: all but the relevances."""
    return network.priors.parameters[: len(network.priors) - network.n_relevances]


def draw_groups(
    network: Network, draws: Draws, input_names: Sequence[str]
) -> dict[str, xr.Dataset]:
    """Return "posterior" and "sample_stats"."""
    variables: dict[str, Any] = {"weights": (("neuron", "input"), draws["weights"])}
    positive, line, coefficients = network.split(draws["scalars"])
    for place, parameter in enumerate(named_scalars(network)):
        if parameter.learned:
            variables[parameter.name] = (), positive[..., place]
    if network.n_relevances:
        variables["relevance"] = ("input",), network.relevances(positive)
    if network.trend:
        variables["trend"] = ("output", "input"), line
    if network.model.n_coefficients:
        variables["coefficients"] = ("term",), network.model.folded(coefficients)
    posterior = draws_dataset(variables).assign_coords(
        neuron=np.arange(network.shape[0]), input=np.array(input_names, dtype=object)
    )
    statistics = {
        name: (("neuron",) if name == "xi_leading" else (), values)
        for name, values in draws.items()
        if name not in ("weights", "scalars")
    }
    groups = {"posterior": posterior, "sample_stats": draws_dataset(statistics)}
    for group, name in _COMPRESSED:
        if draws["weights"].size and name in groups[group]:
            groups[group][name].encoding.update(zlib=True, complevel=1, shuffle=True)
    return groups


def scalars_of(network: Network, drawn: ParameterDraws) -> np.ndarray:
    """Return the array of `scalars` that `draw_groups` took apart."""
    positive = drawn.stacked([parameter.name for parameter in named_scalars(network)])
    if network.n_relevances:
        positive = np.concatenate([positive, drawn["relevance"][..., 1:]], axis=-1)
    nothing = np.empty((*drawn.shape, 0))
    line = drawn["trend"] if network.trend else nothing
    coefficients = drawn["coefficients"] if network.model.n_coefficients else nothing
    return network.joined(Split(positive, line, coefficients))
