"""From the online estimator's settings to its sequence of posteriors, within its limits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pystan_mix.core.choices import Choices
from pystan_mix.core.job import Job, Settings
from pystan_mix.network.limits import MAX_STORED_WEIGHTS, check_network_size
from pystan_mix.network.model import paper_network
from pystan_mix.online.lattice_exact import Enumeration, can_enumerate
from pystan_mix.online.lattice_moves import LatticeMoves
from pystan_mix.online.nuts import NutsMoves
from pystan_mix.online.rows import Intake
from pystan_mix.online.smc import Smc
from pystan_mix.online.window import check_range
from pystan_mix.settings import check_choice, check_count, check_size
from pystan_mix.theory import lattice_count

MAX_VARIATIONS = 32  # each is a whole sequence
MAX_GROUPS = 1000  # each is a process
MAX_LISTED = 1e7  # enumerated networks, over all the values of V
MAX_RESOLUTION = 10**9  # its sums must fit 64-bit integers
_FEWEST_IN_GROUP = 8  # for resampling to have a choice
_FEWEST_DRAWS = 1024  # for the ends of a 90% interval


@dataclass(frozen=True, kw_only=True)
class OnlineChoices(Choices):
    """What the online estimator settles."""

    n_neurons: int
    sampler: str  # "smc", or "exact" if every network of the lattice is listed
    particles: int | None  # for each value of V, unless it is exact
    draws: int


def variations(settings: Settings) -> list[Any]:
    """Return the values of V that each get a sequence."""
    given = settings["variation"]
    return given if isinstance(given, list) else [given]


def check_settings(settings: Settings) -> None:
    """Refuse settings, as JSON has them, that are wrong whatever the table is."""
    check_choice("prior", settings["prior"], "uniform", "lattice")
    check_choice("average", settings["average"], "cesaro", "last")
    check_choice("sampler", settings["sampler"], "auto", "smc")
    for name in ("n_neurons", "particles", "draws"):
        check_count(name, settings[name], "auto")
    for name in ("resolution", "moves", "max_depth"):
        check_count(name, settings[name])
    check_count("chains", settings["chains"], least=2)
    check_count("window", settings["window"], "auto", least=0)
    for name, most in (("chains", MAX_GROUPS), ("resolution", MAX_RESOLUTION)):
        if settings[name] > most:
            raise ValueError(f"{name}={settings[name]} is past the limit of {most:,}. Lower it.")
    values = variations(settings)
    if isinstance(settings["variation"], list) and (
        not 0 < len(values) <= MAX_VARIATIONS or any(isinstance(value, str) for value in values)
    ):
        raise ValueError(
            f"variation={values!r} cannot be averaged. List from 1 to {MAX_VARIATIONS} numbers."
        )
    if settings["target_range"] is not None:
        check_range("target_range", settings["target_range"])
    for name, unset in (("ranges", [None]), ("target_range", [None]), ("window", ["auto", 0])):
        if not settings["scale"] and settings[name] not in unset:
            raise ValueError(
                f"{name}={settings[name]!r} sets the scaling, but scale=False uses numbers as "
                "given. Leave one of the two out."
            )


def choose_sizes(settings: Settings, n_inputs: int) -> OnlineChoices:
    """Settle what is "auto". Nothing here may depend on the number of rows, which lies ahead."""
    K = 32 if settings["n_neurons"] == "auto" else settings["n_neurons"]
    lattice, groups = settings["prior"] == "lattice", settings["chains"]
    fixed = "learn" not in (settings["variation"], settings["gain"], settings["noise"])
    exact = lattice and fixed and settings["sampler"] == "auto"
    exact = exact and can_enumerate(K, n_inputs, settings["resolution"])
    particles = settings["particles"]
    if particles == "auto":
        particles = int(np.clip(2**13 // (K * n_inputs), 128, 1024)) * (4 if lattice else 1)
    particles = groups * max(_FEWEST_IN_GROUP, -(-particles // groups))
    draws = max(_FEWEST_DRAWS, particles) if settings["draws"] == "auto" else settings["draws"]
    if exact:
        return OnlineChoices(n_neurons=K, sampler="exact", particles=None, draws=draws)
    return OnlineChoices(n_neurons=K, sampler="smc", particles=particles, draws=draws)


def check_limits(settings: Settings, sizes: OnlineChoices, n_rows: int, n_inputs: int) -> None:
    """Refuse a fit that is past a stated limit."""
    K = sizes.n_neurons
    check_network_size(n_rows, K, n_inputs)
    held = sizes.draws
    if sizes.sampler == "exact":
        support = lattice_count(n_inputs, settings["resolution"]) ** K
        listed = f"{support:,} networks for each of {len(variations(settings))} values of variation"
        cure = "List fewer values, or use sampler='smc'."
        check_size(listed, support * len(variations(settings)), MAX_LISTED, cure)
    if sizes.particles:
        held += len(variations(settings)) * (sizes.particles + sizes.draws)
    check_size(
        f"{held:,} particles and draws of {K:,} neurons with {n_inputs:,} inputs",
        float(held) * K * n_inputs,
        MAX_STORED_WEIGHTS,
        "Lower particles, draws or n_neurons, or list fewer values of variation.",
    )


def build_sequence(
    job: Job, sizes: OnlineChoices, intake: Intake, rows: slice
) -> Smc | Enumeration:
    """Return what computes the posteriors of some rows, with a model for each value of V."""
    settings, seed, taken = job.settings, job.seed, intake.rows.take(rows)
    X, y = np.clip(intake.design(taken.inputs), -1, 1), intake.target.apply(taken.y)
    shared = {name: settings[name] for name in ("activation", "gain", "noise", "kernel")}
    networks = [
        paper_network(X, y, sizes.n_neurons, variation=value, **shared)
        for value in variations(settings)
    ]
    resolution, count, groups = settings["resolution"], settings["moves"], settings["chains"]
    if sizes.particles is None:
        return Enumeration(networks, resolution)
    moves = [
        LatticeMoves(network, count, resolution)
        if settings["prior"] == "lattice"
        else NutsMoves(network, count, settings["max_depth"])
        for network in networks
    ]
    return Smc(moves, seed, groups, sizes.particles // groups, -(-sizes.draws // groups))
