"""The papers' bounds and constants, as pure functions. See docs/theory.md."""

from .activations import ActivationBounds, activation_bounds
from .ball import ball_log_volume, ball_variance, replicated_variance
from .certificates import (
    Certificates,
    certify,
    conjectured_bound,
    holder_bound,
    theorem7_conditions,
    theorem7_constant,
    theorem7_sizes,
    tight_bound,
)
from .coupling import (
    certified_rho,
    escape_probability,
    in_restricted_set,
    neuron_rhos,
    paper_rho,
    relaxation_steps,
    restriction_f1,
    restriction_f2,
    restriction_threshold,
)

__all__ = [
    "ActivationBounds",
    "Certificates",
    "activation_bounds",
    "ball_log_volume",
    "ball_variance",
    "certified_rho",
    "certify",
    "conjectured_bound",
    "escape_probability",
    "holder_bound",
    "in_restricted_set",
    "neuron_rhos",
    "paper_rho",
    "relaxation_steps",
    "replicated_variance",
    "restriction_f1",
    "restriction_f2",
    "restriction_threshold",
    "theorem7_conditions",
    "theorem7_constant",
    "theorem7_sizes",
    "tight_bound",
]
