"""What the regret and risk bounds of McDonald & Barron (arXiv 2411.17667) take, and give."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from .activations import activation_bounds, positive
from .ball import count
from .lattice import lattice_count

Form = Literal["printed", "corrected", "sharp"]


@dataclass(frozen=True)
class Bound:
    """An upper bound, beside the one that holds for any forecaster of the same range.

    `unmet` has a sentence for each assumption that the setting breaks; the value is then for
    comparison only. `assumes` lists those that cannot be checked from the setting.
    """

    value: float
    trivial: float
    unmet: tuple[str, ...] = ()
    assumes: tuple[str, ...] = ()

    @property
    def applies(self) -> bool:
        """Whether every assumption that can be checked holds."""
        return not self.unmet

    @property
    def beats_trivial(self) -> bool:
        """Whether the value is below the trivial bound."""
        return self.value < self.trivial


@dataclass(frozen=True, kw_only=True)
class SequenceSetting:
    """A sequence of posteriors, in the terms of `OnlineNetworkRegressor`; β is 1 / noise².

    `n_neurons` and `resolution` may be fractions, as the tuning rules give them.
    """

    n_rows: int
    n_inputs: int
    n_neurons: float
    resolution: float
    variation: float
    beta: float
    gain: float = 1.0
    activation: str = "tanh"
    prior: str = "lattice"

    def __post_init__(self) -> None:
        for name in ("n_rows", "n_inputs"):
            count(name, getattr(self, name))
        for name in ("n_neurons", "resolution", "variation", "beta"):
            positive(name, getattr(self, name))
        activation_bounds(self.activation, self.gain)
        if self.prior not in ("lattice", "uniform"):
            raise ValueError(f"prior={self.prior!r} is not known. Use 'lattice' or 'uniform'.")

    @property
    def _halves(self) -> int:
        """Unless ψ is odd, a signed network has half the neurons and variation (Remark 3)."""
        return 1 if self.activation == "tanh" else 2

    @property
    def hull_variation(self) -> float:
        """The variation of the functions that the networks approximate."""
        return self.variation / self._halves

    def reach(self, form: Form) -> float:
        """Return b, the bound on |f| and on the competitor: V, or for "sharp" the supremum."""
        if form != "sharp":
            return self.variation
        return float(activation_bounds(self.activation, self.gain).a0) * self.hull_variation

    def log_size(self, form: Form) -> float:
        """Return a bound on the log of the support's size: (200), or for "sharp" the count."""
        if form == "sharp":
            return self.n_neurons * math.log(
                lattice_count(self.n_inputs, math.ceil(self.resolution))
            )
        return self.resolution * self.n_neurons * math.log(2 * self.n_inputs + 1)

    def unmet(self, form: Form) -> tuple[str, ...]:
        """Return a sentence for each of the theorems' assumptions that this setting breaks."""
        a0, a1, a2 = activation_bounds(self.activation, self.gain)
        largest = max(a0, self.gain * a1, self.gain**2 * a2)
        checks = {
            "The rates are proved for the lattice prior only.": self.prior == "lattice",
            "The numbers of neurons and of lattice steps are not whole.": (
                self.n_neurons % self._halves == 0 and self.resolution % 1 == 0
            ),
            f"The neuron or one of its two derivatives reaches {largest:.3g}, and the paper's "
            "constants need 1.": form == "sharp" or largest <= 1,
        }
        return tuple(sentence for sentence, holds in checks.items() if not holds)


def check_form(form: Any) -> None:
    """Refuse an unknown form of a bound."""
    if form not in ("printed", "corrected", "sharp"):
        raise ValueError(f"form={form!r} is not known. Use 'printed', 'corrected' or 'sharp'.")


def size(name: str, value: Any) -> float:
    """Return a finite number of at least 0."""
    return float(positive(name, value, or_zero=True))
