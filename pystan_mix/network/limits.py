"""What the network refuses, or flags, before Stan starts."""

from collections.abc import Sequence

import numpy as np

from pystan_mix.core.findings import Finding
from pystan_mix.network.model import Network
from pystan_mix.settings import check_size

MAX_ROWS = 1_000_000  # every gradient reads them all
MAX_INPUT_VALUES = 2e7  # rows x inputs, of which every chain has its own copies
MAX_WEIGHTS = 1_000_000  # each a node of every gradient
MAX_STORED_WEIGHTS = 2.5e8  # chains x draws x weights
WHERE_PROVED = (
    "under the uniform prior, or the Laplace prior with tanh: for the Bernoulli, binomial and "
    "Poisson families without zeros, and for the normal one with a constant noise and no censoring"
)
_NOTABLE_STRETCH = 1.25  # the prior alone shrinks a sound fit by less


def check_inputs(X: np.ndarray, names: Sequence[str], other_cure: str) -> None:
    """Refuse inputs outside [-1, 1]."""
    reach = np.abs(X).max(axis=0, initial=0)
    if (reach > 1 + 1e-12).any():  # scikit-learn's scalers can overshoot by a rounding error
        column = int(reach.argmax())
        worst = X[np.abs(X[:, column]).argmax(), column]
        raise ValueError(
            f"Column {names[column]} of X reaches {worst:.6g}, but the network and the bound on "
            "rho assume inputs in [-1, 1]. Rescale it, for instance with "
            f"MinMaxScaler((-1, 1), clip=True){other_cure}."
        )


def check_network_size(n_rows: int, n_neurons: int, n_inputs: int, n_draws: int = 1) -> None:
    """Refuse a fit that is past a stated limit."""
    fewer_rows = "Fit a sample of the rows, or use TruncatedGPRegressor, which has no such limit."
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"{n_rows:,} rows ({8e-9 * n_rows * n_inputs:,.2f} GB) are past the network's limit of "
            f"{MAX_ROWS:,}, as every gradient reads them all. {fewer_rows}"
        )
    table = f"{n_rows:,} rows of {n_inputs:,} inputs"
    check_size(table, float(n_rows) * n_inputs, MAX_INPUT_VALUES, fewer_rows)
    network = f"{n_neurons:,} neurons with {n_inputs:,} inputs"
    weights = float(n_neurons) * n_inputs
    check_size(network, weights, MAX_WEIGHTS, "Lower n_neurons, or use fewer columns.")
    cure = "Lower draws, chains or n_neurons."
    check_size(f"{n_draws:,} draws of {network}", n_draws * weights, MAX_STORED_WEIGHTS, cure)


def check_coupled(network: Network, sampler: str) -> None:
    """Refuse to use a coupling that the model lacks."""
    if network.restrict is not None and not network.is_paper_model:
        raise ValueError(
            "restrict is for the paper's own model, under plain normal noise. Leave it out."
        )
    if sampler not in ("auto", "direct"):
        asked = f"sampler={sampler!r}"
    elif network.rho != "certified":
        asked = f"rho={network.rho!r}"
    else:
        return
    if not network.couples:
        raise ValueError(
            f"{asked} needs the coupling, which is proved only {WHERE_PROVED}. Use "
            "sampler='direct', and leave rho out."
        )


def short_reach(network: Network, reach: float, f: np.ndarray, y: np.ndarray) -> list[Finding]:
    """Return a finding if the rows ask for a fit `f` that is wider than the bound |f| <= reach."""
    if len(y) < 4 or not f.any():
        return []
    stretch = (f @ y) / (f @ f)
    error = np.sqrt(np.square(y - stretch * f).sum() / (len(y) - 1) / (f @ f))
    wanted = stretch * np.abs(f).max()
    if stretch < max(_NOTABLE_STRETCH, 1 + 3 * error) or wanted <= reach:
        return []
    settings = f"variation={network.variation:g}"
    if not network.priors["gain"].learned:
        settings += f" and gain={network.gain:g}"
    cause = (
        f"With {settings}, f cannot leave ±{reach:.2g} on the model's scale, but the rows ask for "
        f"±{wanted:.2g}, so the predictions are too flat."
    )
    enough = float(network.variation) * 2 * wanted / reach
    cure = f"Raise variation to at least {enough:.2g}, or use variation='learn'."
    return [Finding("underfit", "bad", cause, cure)]


def low_rho(network: Network, scalars: np.ndarray) -> list[Finding]:
    """Return a finding if rho is below the certified one at any of these scalars."""
    if not network.couples:
        return []
    certified = float(np.max(network.certified_rho(scalars)))
    if network.rho == "certified" or float(network.rho) >= certified * (1 - 1e-9):
        return []
    cause = (
        f"rho={network.rho:g} is below the certified {certified:.4g}, so w given ξ may not be "
        "log-concave. The posterior is the same, but inner chains can stick;"
    )
    return [Finding("low_rho", "care", cause, "use rho='certified' for the guarantee.")]
