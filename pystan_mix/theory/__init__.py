"""The papers' bounds and constants, as pure functions. See docs/theory/bounds.md."""

from .activations import ActivationBounds, activation_bounds
from .ball import ball_log_volume, ball_variance, replicated_variance
from .certificates import Certificates, certify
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
from .gp_mercer import gp_eigenfunctions, gp_eigenvalues, gp_rkhs_norm, gp_truncation_error
from .gp_rates import (
    GPAssumptions,
    GPPosteriorTerms,
    gp_assumptions,
    gp_contraction_rate,
    gp_posterior_terms,
    gp_rescaling,
)
from .lattice import draw_lattice, lattice_count, lattice_points, round_to_lattice
from .marginal import (
    conjectured_bound,
    holder_bound,
    theorem7_conditions,
    theorem7_constant,
    theorem7_sizes,
    tight_bound,
)
from .regret import (
    corollary3_error,
    lemma7_gap,
    lemma8_log_regret,
    lemma9_bound,
    lemma11_error,
    regret_terms,
    theorem8_bound,
    theorem9_bound,
)
from .regret_setting import Bound, SequenceSetting
from .risk import corollary6_bound, theorem10_bound, theorem11_bound, theorem12_bound
from .tuning import Tuning, corollary5_tuning, corollary6_tuning, theorem11_tuning, theorem12_tuning

__all__ = [
    "ActivationBounds",
    "Bound",
    "Certificates",
    "GPAssumptions",
    "GPPosteriorTerms",
    "SequenceSetting",
    "Tuning",
    "activation_bounds",
    "ball_log_volume",
    "ball_variance",
    "certified_rho",
    "certify",
    "conjectured_bound",
    "corollary3_error",
    "corollary5_tuning",
    "corollary6_bound",
    "corollary6_tuning",
    "draw_lattice",
    "escape_probability",
    "gp_assumptions",
    "gp_contraction_rate",
    "gp_eigenfunctions",
    "gp_eigenvalues",
    "gp_posterior_terms",
    "gp_rescaling",
    "gp_rkhs_norm",
    "gp_truncation_error",
    "holder_bound",
    "in_restricted_set",
    "lattice_count",
    "lattice_points",
    "lemma7_gap",
    "lemma8_log_regret",
    "lemma9_bound",
    "lemma11_error",
    "neuron_rhos",
    "paper_rho",
    "regret_terms",
    "relaxation_steps",
    "replicated_variance",
    "restriction_f1",
    "restriction_f2",
    "restriction_threshold",
    "round_to_lattice",
    "theorem7_conditions",
    "theorem7_constant",
    "theorem7_sizes",
    "theorem8_bound",
    "theorem9_bound",
    "theorem10_bound",
    "theorem11_bound",
    "theorem11_tuning",
    "theorem12_bound",
    "theorem12_tuning",
    "tight_bound",
]
