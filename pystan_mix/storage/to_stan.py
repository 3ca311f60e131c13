"""A fit as a folder that stock CmdStan can run: its program, its data and a starting point."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pystan_mix.core.draws import arrays
from pystan_mix.core.forecaster import Forecaster
from pystan_mix.engine.build import Program, kernel_program, stan_folder
from pystan_mix.engine.stan import Data
from pystan_mix.gp.posterior import GPPosterior
from pystan_mix.network.limits import WHERE_PROVED
from pystan_mix.network.posterior import NetworkPosterior
from pystan_mix.network.program import Condition, Position
from pystan_mix.network.programs import program_of
from pystan_mix.stack.posterior import StackPosterior
from pystan_mix.tables.row_values import LARGEST_COUNT


class _Export(NamedTuple):
    program: Program
    data: Data
    start: dict[str, np.ndarray]


def write_folder(fit: Forecaster, folder: Path, *, conditional: bool) -> None:
    """A stack gets a folder for each member, and their weights. Nothing is overwritten."""
    files = _files(fit, conditional)
    for name, content in files.items():
        path = folder / name
        if path.exists() and path.read_bytes() != content:
            raise ValueError(f"{path} exists, and would be replaced. Name a new folder.")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _files(fit: Forecaster, conditional: bool) -> dict[str, bytes]:
    if isinstance(fit, StackPosterior) and not conditional:
        return _of_stack(fit)
    if isinstance(fit, NetworkPosterior):
        export = _of_network(fit, conditional)
    elif isinstance(fit, GPPosterior) and not conditional:
        export = _of_process(fit)
    else:
        what = "no conditional w | ξ" if conditional else "no one Stan program"
        raise ValueError(f"This model has {what}. Export a NetworkRegressor's.")
    program = export.program
    files = {name: (stan_folder() / name).read_bytes() for name in program.includes}
    files["model.stan"] = (stan_folder() / f"{program.name}.stan").read_bytes()
    files["data.json"] = _as_json(export.data.variables())
    files["inits.json"] = _as_json(export.start)
    return files


def _of_stack(fit: StackPosterior) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    members = {}
    for index, (name, member, _, weight) in enumerate(fit.contributors):
        folder = f"member_{index}"
        if member.has_posterior:
            own = _files(member, conditional=False)
            files |= {f"{folder}/{file}": content for file, content in own.items()}
        shape_weight = fit.pooling.shares[index]
        members[folder] = {"name": name, "weight": weight, "shape_weight": shape_weight}
    return files | {"weights.json": json.dumps(members, indent=2).encode()}


def _of_network(fit: NetworkPosterior, conditional: bool) -> _Export:
    """It has neither the squeeze nor the bend, so that Stan's u is plainly the weights' z."""
    network = replace(fit.network, bent=False, kernel="stan")
    program = program_of(network)
    rng = np.random.default_rng(fit.job.seed)
    stored = fit.stored_draws()
    weights = stored["weights"][:1, -1].astype(float)
    scalars = stored["scalars"][:1, -1]
    u = network.prior.to_free(rng, weights)
    if not conditional:
        data = program.direct_data() | Data.of(directions=0, squeeze=[])
        return _Export(program.direct, data, {"u": u[0], **program.scalar_start(scalars[0])})

    if not network.couples:
        raise ValueError(f"This fit has no conditional w | ξ. That is proved only {WHERE_PROVED}.")
    # McDonald & Barron (52): ξ is drawn given the first chain's last weights.
    rho = network.rho_at(scalars)
    xi = rng.normal(weights @ network.root.T, rho[0] ** -0.5)
    at = Position(weights, u, squeezes=np.zeros((1, 0, network.prior.width)))
    data, start = program.conditional_launch(Condition(xi, rho, scalars), at, with_trend=False)
    return _Export(program.conditional, program.conditional_data(with_trend=False) | data, start)


def _of_process(fit: GPPosterior) -> _Export:
    """A closed form's program is the one that method="stan" would have run."""
    sampler = fit.sampler()
    program = sampler.program
    if program.name == "gp_family":
        program = kernel_program(program.name, "stan")
    state = sampler.first_state(np.random.default_rng(fit.job.seed))
    if fit.has_chains:
        state = arrays(fit.tree, "sampler_state")
    return _Export(program, sampler.data(drawing=True), sampler.parameters_at(state["position"][0]))


def _as_json(variables: dict[str, np.ndarray]) -> bytes:
    """Stan reads a whole number as an integer or a real, and needs no value for an empty array."""
    written: dict[str, Any] = {}
    for name, values in variables.items():
        if np.size(values):
            is_whole = (np.abs(values) <= LARGEST_COUNT).all() and (values % 1 == 0).all()
            written[name] = values.astype(int if is_whole else float).tolist()
    return json.dumps(written).encode()
