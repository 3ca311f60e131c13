"""The model's arguments, their checks, and the limits on a fit's size."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from pystan_mix.settings import check_choice, check_count, check_positive, check_size
from pystan_mix.tables import Encoder
from pystan_mix.theory.gp_rates import gp_rescaling

# n_terms="auto" stops at AUTO_TERMS. It doubles them if the loss is still serious and the table
# has so few rows that they, and not the terms, set the size of the factorisations.
AUTO_TERMS = 2048
AUTO_FEW_ROWS = 1500
MAX_TERMS = 8192
MAX_INPUTS = 500
MAX_DRAWN = 2.5e8  # draws × terms
# With length_scale="sample", every gradient rebuilds the terms at every row.
SAMPLED_AUTO_TERMS = 128
SAMPLED_MAX_TERMS = 512
SAMPLED_MAX_ROWS = 500
_LARGEST = 1e50  # sums of squares of such numbers, and their ratios, are still finite


@dataclass(frozen=True)
class Arguments:
    """The arguments that define the model. Making one checks them."""

    n_terms: Any
    length_scale: Any
    amplitude: Any
    noise: Any
    smoothness: Any
    design_precision: float
    method: str
    scale: bool
    covariance: str = "squared_exponential"

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        given = {"noise": "learn", "smoothness": None, "design_precision": 0.25, **arguments}
        return cls(**{field.name: given[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        check_count("n_terms", self.n_terms, "auto")
        several = isinstance(self.length_scale, list | tuple) or np.ndim(self.length_scale) > 0
        if several:
            for value in self.length_scale:
                _check_scale("length_scale", value)
        else:
            _check_scale("length_scale", self.length_scale, "learn", "sample")
        _check_scale("amplitude", self.amplitude, "learn")
        _check_scale("noise", self.noise, "learn", "varying")
        _check_scale("design_precision", self.design_precision)
        check_choice("method", self.method, "stan", "exact")
        if self.smoothness is not None:
            check_positive("smoothness", self.smoothness)
            if not (isinstance(self.length_scale, str) and self.length_scale == "learn"):
                raise ValueError(
                    f"smoothness={self.smoothness!r} sets the length scales, so length_scale="
                    f"{self.length_scale!r} cannot be used too. Give one of them."
                )
        if self.samples_lengths and self.method == "exact":
            raise ValueError(
                "length_scale='sample' has no closed form, so method='exact' cannot do it. Use "
                "method='stan', or length_scale='learn'."
            )
        self._check_terms()

    def _check_terms(self) -> None:
        if self.n_terms == "auto":
            return
        what = f"The Gram matrix of n_terms={self.n_terms:,}"
        check_size(what, int(self.n_terms) ** 2, MAX_TERMS**2, f"Use at most {MAX_TERMS:,} terms.")
        if self.samples_lengths and self.n_terms > SAMPLED_MAX_TERMS:
            raise ValueError(
                f"length_scale='sample' takes at most {SAMPLED_MAX_TERMS} terms, not n_terms="
                f"{self.n_terms:,}. Use fewer, or length_scale='learn'."
            )

    @property
    def samples_lengths(self) -> bool:
        return isinstance(self.length_scale, str) and self.length_scale == "sample"

    @property
    def most_terms(self) -> int:
        if self.n_terms != "auto":
            return int(self.n_terms)
        return SAMPLED_AUTO_TERMS if self.samples_lengths else 2 * AUTO_TERMS

    def given_lengths(self, encoder: Encoder, n_rows: int) -> np.ndarray | None:
        """Return the fixed length scale of each encoded input, if they are fixed."""
        if self.smoothness is not None:
            rate = gp_rescaling(n_rows, self.smoothness, n_inputs=max(encoder.width, 1))
            return np.full(encoder.width, 1 / (np.sqrt(2) * rate))
        if isinstance(self.length_scale, str):
            return None
        given = np.array(self.length_scale, dtype=float)
        if given.size == 1:
            return np.full(encoder.width, given.item())
        columns = [column for column in encoder.columns if not column.use.is_apart]
        if len(given) == len(columns):
            return given.repeat([len(column.outputs) for column in columns])
        if len(given) != encoder.width:
            raise ValueError(
                f"length_scale has {len(given)} values, but X has {len(columns)} columns, "
                f"encoded as {encoder.width} inputs. Give one number, or one for each."
            )
        return given

    def check_draws(self, n_draws: int) -> None:
        what = f"{n_draws:,} draws of up to {self.most_terms:,} coefficients"
        check_size(what, n_draws * self.most_terms, MAX_DRAWN, "Lower draws, chains or n_terms.")

    def check_table(self, n_rows: int, n_inputs: int) -> None:
        if n_inputs > MAX_INPUTS and self.covariance != "linear":
            raise ValueError(
                f"Encoding makes {n_inputs:,} inputs, and the Gaussian process takes at most "
                f"{MAX_INPUTS}. Choose some columns with --features, or use the network."
            )
        if self.samples_lengths and n_rows > SAMPLED_MAX_ROWS:
            raise ValueError(
                f"length_scale='sample' takes at most {SAMPLED_MAX_ROWS} rows, and there are "
                f"{n_rows:,}. Use length_scale='learn': so many rows leave little doubt about them."
            )


def _check_scale(name: str, value: Any, *words: str) -> None:
    check_positive(name, value, *words)
    if not isinstance(value, str) and not 1 / _LARGEST <= value <= _LARGEST:
        raise ValueError(
            f"{name}={value:g} is too extreme to compute with. Keep it between {1 / _LARGEST:g} "
            f"and {_LARGEST:g}."
        )


def check_magnitudes(inputs: np.ndarray, y: np.ndarray) -> None:
    """Refuse numbers, on the model's scale, whose squares could overflow."""
    for name, values in (("An input", inputs), ("y", y)):
        size = max(values.max(initial=0), -values.min(initial=0))
        if size > _LARGEST:
            raise ValueError(
                f"{name} reaches {size:.3g} on the model's scale, and the limit is {_LARGEST:g}. "
                "Correct that value, or use scale=True if it is right."
            )
