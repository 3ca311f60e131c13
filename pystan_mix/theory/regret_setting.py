"""What the regret and risk bounds of McDonald & Barron (arXiv 2411.17667) take, and give."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from .activations import activation_bounds
from .lattice import lattice_count
from .numeric import count, positive

Form = Literal["printed", "corrected", "sharp"]


@dataclass(frozen=True)
class Bound:
    """An upper bound, beside the one that holds for any forecaster of the same range.

    Attributes:
        value: The bound, in the units of what it bounds.
        trivial: The bound for any forecaster of the same range, in those units.
        unmet: A sentence for each assumption that the setting breaks. If there is any, the value is
            for comparison only.
        assumes: A sentence for each assumption that cannot be checked from the setting.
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
    """A sequence of posteriors, in the terms of `OnlineNetworkRegressor`.

    Attributes:
        n_rows: N, the number of rows.
        n_inputs: d, the number of inputs, counting the intercept.
        n_neurons: K, the number of neurons of both signs; a tuning rule may give a fraction.
        resolution: M, the number of lattice steps from 0 to 1; it too may be a fraction.
        variation: V = ‖c‖₁, the total size of the outer weights, in the units of y.
        beta: β = 1 / noise², in the units of 1 / y².
        gain: R, the factor on w·x inside the activation.
        activation: ψ: "tanh", or "squared_relu" for max(u, 0)².
        prior: "lattice", for which the rates are proved, or "uniform" on the ball.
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
        count("n_rows", self.n_rows)
        count("n_inputs", self.n_inputs)
        positive("n_neurons", self.n_neurons)
        positive("resolution", self.resolution)
        positive("variation", self.variation)
        positive("beta", self.beta)
        activation_bounds(self.activation, self.gain)  # It refuses a bad activation or gain.
        if self.prior not in ("lattice", "uniform"):
            raise ValueError(f"prior={self.prior!r} is not known. Use 'lattice' or 'uniform'.")

    @property
    def _n_parts(self) -> int:
        """The number of parts among which the neurons and the variation are divided.

        Unless ψ is odd, a signed network has half the neurons and variation (Remark 3).
        """
        return 1 if self.activation == "tanh" else 2

    @property
    def hull_variation(self) -> float:
        """The variation of the functions that the networks approximate, in the units of y."""
        return self.variation / self._n_parts

    def reach(self, form: Form) -> float:
        """Return b, the bound on |f| and on the competitor.

        Args:
            form: The paper's bound as "printed" or "corrected", or our "sharp" one.

        Returns:
            V, or for "sharp" a0 times `hull_variation`, in the units of y.
        """
        if form != "sharp":
            return self.variation
        a0 = float(activation_bounds(self.activation, self.gain).a0)
        return a0 * self.hull_variation

    def log_size(self, form: Form) -> float:
        """Return a bound on the log of the number of networks in the lattice prior.

        Args:
            form: The paper's bound as "printed" or "corrected", or our "sharp" one.

        Returns:
            MK log(2d + 1) of (200), or for "sharp" K times the log of `lattice_count`.
        """
        if form == "sharp":
            points = lattice_count(self.n_inputs, math.ceil(self.resolution))
            return self.n_neurons * math.log(points)
        return self.resolution * self.n_neurons * math.log(2 * self.n_inputs + 1)

    def unmet(self, form: Form) -> tuple[str, ...]:
        """Return the theorems' assumptions that this setting breaks.

        Args:
            form: The paper's bound as "printed" or "corrected", or our "sharp" one.

        Returns:
            A sentence for each; none if the theorems apply.
        """
        sentences = []
        if self.prior != "lattice":
            sentences.append("The rates are proved for the lattice prior only.")
        if self.n_neurons % self._n_parts != 0 or self.resolution % 1 != 0:
            sentences.append("The numbers of neurons and of lattice steps are not whole.")
        a0, a1, a2 = activation_bounds(self.activation, self.gain)
        largest = max(a0, self.gain * a1, self.gain**2 * a2)
        if form != "sharp" and largest > 1:
            sentences.append(
                f"The neuron or one of its two derivatives reaches {largest:.3g}, and the paper's "
                "constants need 1."
            )
        return tuple(sentences)


def check_form(form: Any) -> None:
    """Refuse an unknown form of a bound."""
    if form not in ("printed", "corrected", "sharp"):
        raise ValueError(f"form={form!r} is not known. Use 'printed', 'corrected' or 'sharp'.")
