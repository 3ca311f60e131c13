"""From the online estimator's settings to its sequence of posteriors, within its limits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pystan_mix.core.choices import Choices
from pystan_mix.core.job import Job, Settings
from pystan_mix.network.limits import MAX_STORED_WEIGHTS, check_network_size
from pystan_mix.network.model import Network, paper_network
from pystan_mix.network.settings import SCALARS
from pystan_mix.online.lattice_exact import Enumeration, can_enumerate
from pystan_mix.online.lattice_moves import LatticeMoves
from pystan_mix.online.nuts import NutsMoves
from pystan_mix.online.rows import Intake
from pystan_mix.online.sequence import PosteriorSequence
from pystan_mix.online.smc import Moves, Smc
from pystan_mix.online.window import check_range
from pystan_mix.settings import check_choice, check_count, check_size
from pystan_mix.theory import lattice_count

MAX_VARIATIONS = 32  # Each is a whole sequence.
MAX_GROUPS = 1000  # Each is a process.
MAX_LISTED = 1e7  # Every row visits each enumerated network, for each value of V.
MAX_RESOLUTION = 10**9  # Its sums must fit 64-bit integers.
_FEWEST_IN_GROUP = 8  # Resampling needs a choice of particles.
_FEWEST_DRAWS = 1024  # The ends of a 90% interval need about so many.
_AUTO_NEURONS = 32  # It cannot grow with the rows, whose number is not yet known.
# particles="auto" shares out this many weights, so that a larger network gets fewer particles.
_AUTO_WEIGHTS = 2**13
_AUTO_PARTICLES_RANGE = (128, 1024)
# The lattice's moves are cheaper than NUTS, so it gets this many times as many particles.
_LATTICE_PARTICLE_FACTOR = 4
# The settings that set the scaling, each with the values at which it asks for none.
_SCALING_UNSET: dict[str, list[Any]] = {
    "ranges": [None],
    "target_range": [None],
    "window": ["auto", 0],
}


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
    if isinstance(settings["variation"], list):
        _check_listed_variations(settings["variation"])
    if settings["target_range"] is not None:
        check_range("target_range", settings["target_range"])
    for name, unset in _SCALING_UNSET.items():
        if not settings["scale"] and settings[name] not in unset:
            raise ValueError(
                f"{name}={settings[name]!r} sets the scaling, but scale=False uses numbers as "
                "given. Leave one of the two out."
            )


def _check_listed_variations(values: list[Any]) -> None:
    has_words = any(isinstance(value, str) for value in values)
    if has_words or not 0 < len(values) <= MAX_VARIATIONS:
        raise ValueError(
            f"variation={values!r} cannot be averaged. List from 1 to {MAX_VARIATIONS} numbers."
        )


def choose_sizes(settings: Settings, n_inputs: int) -> OnlineChoices:
    """Settle what is "auto". Nothing here may depend on the number of rows, which lies ahead."""
    n_neurons = settings["n_neurons"]
    if n_neurons == "auto":
        n_neurons = _AUTO_NEURONS
    particles = _choose_particles(settings, n_neurons, n_inputs)
    draws = settings["draws"]
    if draws == "auto":
        draws = max(_FEWEST_DRAWS, particles)
    if _is_enumerated(settings, n_neurons, n_inputs):
        return OnlineChoices(n_neurons=n_neurons, sampler="exact", particles=None, draws=draws)
    return OnlineChoices(n_neurons=n_neurons, sampler="smc", particles=particles, draws=draws)


def _is_enumerated(settings: Settings, n_neurons: int, n_inputs: int) -> bool:
    if settings["prior"] != "lattice" or settings["sampler"] != "auto":
        return False
    if any(settings[name] == "learn" for name in SCALARS):
        return False
    return can_enumerate(n_neurons, n_inputs, settings["resolution"])


def _choose_particles(settings: Settings, n_neurons: int, n_inputs: int) -> int:
    """Return their number for each value of V, rounded up so that the groups are of one size."""
    particles = settings["particles"]
    if particles == "auto":
        affordable = _AUTO_WEIGHTS // (n_neurons * n_inputs)
        particles = int(np.clip(affordable, *_AUTO_PARTICLES_RANGE))
        if settings["prior"] == "lattice":
            particles *= _LATTICE_PARTICLE_FACTOR
    n_groups = settings["chains"]
    return n_groups * max(_FEWEST_IN_GROUP, _per_group(particles, n_groups))


def _per_group(total: int, n_groups: int) -> int:
    """Divide and round up, in whole numbers, since a total may be too large for a float."""
    return (total + n_groups - 1) // n_groups


def check_limits(settings: Settings, sizes: OnlineChoices, n_rows: int, n_inputs: int) -> None:
    """Refuse a fit that is past a stated limit."""
    n_neurons = sizes.n_neurons
    n_variations = len(variations(settings))
    check_network_size(n_rows, n_neurons, n_inputs)
    if sizes.sampler == "exact":
        support = lattice_count(n_inputs, settings["resolution"]) ** n_neurons
        check_size(
            f"{support:,} networks for each of {n_variations} values of variation",
            support * n_variations,
            MAX_LISTED,
            "List fewer values, or use sampler='smc'.",
        )
    n_stored = sizes.draws
    if sizes.particles:
        # Each value of V has its particles, and a reservoir of draws.
        n_stored += n_variations * (sizes.particles + sizes.draws)
    check_size(
        f"{n_stored:,} particles and draws of {n_neurons:,} neurons with {n_inputs:,} inputs",
        float(n_stored) * n_neurons * n_inputs,
        MAX_STORED_WEIGHTS,
        "Lower particles, draws or n_neurons, or list fewer values of variation.",
    )


def build_sequence(
    job: Job, sizes: OnlineChoices, intake: Intake, rows: slice
) -> PosteriorSequence:
    """Return what computes the posteriors of some rows, with a model for each value of V."""
    settings = job.settings
    taken = intake.rows.take(rows)
    X = np.clip(intake.design(taken.inputs), -1, 1)
    y = intake.target.apply(taken.y)
    shared = {name: settings[name] for name in ("activation", "gain", "noise", "kernel")}
    networks = [
        paper_network(X, y, sizes.n_neurons, variation=value, **shared)
        for value in variations(settings)
    ]
    if sizes.particles is None:
        return Enumeration(networks, settings["resolution"])
    n_groups = settings["chains"]
    return Smc(
        moves=[_moves_for(network, settings) for network in networks],
        seed=job.seed,
        groups=n_groups,
        particles=sizes.particles // n_groups,
        slots=_per_group(sizes.draws, n_groups),
    )


def _moves_for(network: Network, settings: Settings) -> Moves:
    if settings["prior"] == "lattice":
        return LatticeMoves(network, settings["moves"], settings["resolution"])
    return NutsMoves(network, settings["moves"], settings["max_depth"])
