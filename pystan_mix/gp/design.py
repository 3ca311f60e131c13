"""Choose the basis from a sample of the rows: its place, its length scales and its size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pystan_mix.gp.basis import Basis
from pystan_mix.gp.closed_form import PRIOR_LOG_SD, ScalarPrior
from pystan_mix.gp.evidence import full_evidence, truncated_evidence
from pystan_mix.gp.settings import AUTO_FEW_ROWS, AUTO_TERMS, Model
from pystan_mix.gp.truncation import SERIOUS
from pystan_mix.latent.climbing import climb
from pystan_mix.theory.gp_rates import gp_rescaling

Evidence = Callable[[np.ndarray], tuple[float, np.ndarray]]

# The omitted variance at which n_terms="auto" stops, as a share of the noise's. Past the cheap
# terms it grows as their cost does, with their square, to 0.0064.
_TOLERANCE = 1e-4
_CHEAP_TERMS = 256
# A user who fixes everything asks for one particular process, and on a small table gets it.
_FIXED_TOLERANCE = 1e-12
_FIXED_ROWS = 20_000
_FEWEST_TERMS = 16
_PROBE_ROWS = 2000

_LENGTH_RANGE = (0.003, 1000.0)  # in spreads of the input
_SHORT_SCALE_NATS = 5.0  # see `_scout`
_SCOUT_ROWS = 250  # on which several starts are climbed, at n³ each
_FEW_INPUTS = 3  # among more, the scouts may take one that matters for irrelevant
_FULL_ROWS = 1000  # on which the best of them is
_MOST_REFINING_ROWS = 20_000  # more would hardly move the length scales
# One gradient may take this many rows × terms or, with many terms, rows² × terms.
_REFINING_CELLS, _REFINING_WORK = 1e6, 4e9
_NOTABLE = 0.05  # omitted variance, beside the noise's, at which the truncation moves the optimum


def length_prior_median(n_inputs: int) -> float:
    """Return it in widths. With √d, two typical rows stay correlated however large d is."""
    return float(np.sqrt(max(n_inputs, 1)))


def choose_basis(
    inputs: np.ndarray, y: np.ndarray, n_rows: int, settings: Model, given: np.ndarray | None
) -> tuple[Basis, int]:
    """Return the basis, and how many rows its length scales were learned from.

    The rows are a sample of `n_rows`, in random order. `given` holds any fixed length scales.
    """
    n_inputs = inputs.shape[1]
    if settings.smoothness is not None:
        a = gp_rescaling(n_rows, settings.smoothness, n_inputs=max(n_inputs, 1))
        given = np.full(n_inputs, 1 / (np.sqrt(2) * a))
    middles, spreads = (np.zeros(n_inputs), np.ones(n_inputs)) if settings.scale else _bulk(inputs)
    centres, widths = _place(middles, spreads, settings)
    lengths = widths if given is None else given
    basis = Basis(centres, widths, settings.design_precision, lengths, np.zeros((1, n_inputs), int))
    if not n_inputs or (given is not None and settings.n_terms != "auto"):
        return basis.leading(settings.most_terms), 0

    prior = ScalarPrior.of(settings.amplitude, settings.noise, float(y @ y) / len(y))
    spreads = np.where(spreads > 0, spreads, widths)
    limits = np.outer(spreads, _LENGTH_RANGE) if given is None else np.column_stack([given, given])
    medians = length_prior_median(n_inputs) * widths if settings.samples_lengths else None
    search = _Search(np.vstack([np.log(limits), prior.bounds(9.0)]), prior, medians)
    fixed = given is not None and not prior.learned.any()
    centred = np.clip(inputs[:_FULL_ROWS] - middles, -1e4 * spreads, 1e4 * spreads)
    point = search.bounds[:, 0] if fixed else _scout(search, centred, y, spreads)

    def sized(point: np.ndarray) -> Basis:
        moved = replace(basis, length_scales=np.exp(point[:-2]) if given is None else given)
        if settings.samples_lengths:  # the terms must also serve the shorter scales that are drawn
            halved = replace(moved, length_scales=moved.length_scales / 2)
            return replace(moved, degrees=_enough_terms(halved, inputs, point, settings).degrees)
        return _enough_terms(moved, inputs, point, settings, fixed and n_rows <= _FIXED_ROWS)

    basis, learned_from = sized(point), len(centred)
    # With few terms, all the rows are refined on for less than these would cost in full.
    cheap = len(y) > _FULL_ROWS and basis.n_terms <= _CHEAP_TERMS
    cheap &= given is None and n_inputs <= _FEW_INPUTS
    if not (fixed or cheap) and len(centred) > _SCOUT_ROWS:
        point = search.climb(partial(full_evidence, centred, y[: len(centred)]), point, steps=100)
        basis = sized(point)
    if given is not None:
        return basis, 0
    for _ in range(3):
        rows = min(len(y), _refining_rows(basis.n_terms))
        lost = 1 - np.square(basis.terms(inputs[:_FULL_ROWS])).sum(axis=0).mean()
        if rows <= len(centred) and lost <= _NOTABLE * _noise_share(point):
            break
        # The degrees are held, so the length scales may move only so far at a time.
        evidence = partial(truncated_evidence, basis, inputs[:rows], y[:rows])
        before, point = point, search.near(point).climb(evidence, point, steps=10)
        basis, learned_from = sized(point), rows
        if (np.abs(point - before)[:-2] * (basis.length_scales < 10 * spreads)).max() < 0.3:
            break
    return basis, learned_from


def _bulk(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each input's mean and sd, with wild values pulled in first."""
    low, high = np.quantile(inputs, [0.1, 0.9], axis=0, method="nearest")
    reach = np.where(high > low, 3 * (high - low), np.inf)
    tame = np.clip(inputs, low - reach, high + reach)
    return tame.mean(axis=0), tame.std(axis=0) * (np.ptp(tame, axis=0) > 0)


def _place(
    middles: np.ndarray, spreads: np.ndarray, settings: Model
) -> tuple[np.ndarray, np.ndarray]:
    """Return the design's centres and widths: on the inputs, or else the paper's 0 and 1.

    A stated number of terms means the paper's own, for each input that could be from its design.
    """
    design_sd = 0.5 / np.sqrt(settings.design_precision)
    near = np.maximum(np.abs(middles), spreads) <= 3 * design_sd
    as_given = near & ((spreads == 0) | (spreads >= design_sd / 10)) & (settings.n_terms != "auto")
    return np.where(as_given, 0.0, middles), np.where(as_given | (spreads == 0), 1.0, spreads)


@dataclass(frozen=True, eq=False)
class _Search:
    """Maximises an evidence times the priors, over the logarithms of all the scales."""

    bounds: np.ndarray
    prior: ScalarPrior
    length_medians: np.ndarray | None  # the length scales have a prior only if they are sampled

    def loss(self, evidence: Evidence, point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = evidence(point)
        belief, pull = self.prior.log_density(point[-2:])
        z = np.zeros(len(point) - 2)
        if self.length_medians is not None:
            z = (point[:-2] - np.log(self.length_medians)) / PRIOR_LOG_SD
        return float(z @ z) / 2 - value - belief, np.r_[z / PRIOR_LOG_SD, -pull] - gradient

    def climb(self, evidence: Evidence, start: np.ndarray, steps: int) -> np.ndarray:
        return climb(partial(self.loss, evidence), start, self.bounds, steps)

    def inside(self, point: np.ndarray) -> np.ndarray:
        return np.clip(point, *self.bounds.T)

    def near(self, point: np.ndarray) -> "_Search":
        low, high = self.bounds.T
        return replace(self, bounds=np.clip(point + np.array([[-1], [1]]), low, high).T)


def _scout(search: _Search, inputs: np.ndarray, y: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Return the best of several climbs on a few rows: short and long scales have maxima."""
    scout = partial(full_evidence, inputs[:_SCOUT_ROWS], y[: min(len(inputs), _SCOUT_ROWS)])
    evidence = partial(full_evidence, inputs, y[: len(inputs)])
    # Very short scales can be told from noise only where the rows lie close together.
    factors = (1.0, 0.3, 0.08, 0.02)[: {1: 4, 2: 3}.get(len(spreads), 2)]
    typical, scalars = length_prior_median(len(spreads)) * spreads, search.prior.centre
    mostly_noise = [*typical, scalars[0] / 5, scalars[1] * 3]
    starts = search.inside(np.log([mostly_noise, *([*f * typical, *scalars] for f in factors)]))
    ends = [search.climb(scout, start, steps=100) for start in np.unique(starts, axis=0)]

    def cost(point: np.ndarray) -> float:
        # Pure noise is also fitted, a little better by chance, as a function that varies from
        # row to row. So a maximum pays for each scale that is far below the typical one.
        shortness = np.maximum(np.log(typical / 4) - point[:-2], 0.0)
        return search.loss(evidence, point)[0] + _SHORT_SCALE_NATS * np.minimum(shortness, 1).sum()

    if len(inputs) <= _SCOUT_ROWS:
        return min(ends, key=cost)
    # An input that few rows find irrelevant may matter to many, and at the bound there is no
    # gradient to bring it back.
    ceiling = np.r_[np.log(10 * typical), np.inf, np.inf]
    ends = [search.inside(np.minimum(end, ceiling)) for end in ends]
    return min([*ends, starts[-1]], key=cost)


def _noise_share(point: np.ndarray) -> float:
    """Return the noise's variance over the prior's."""
    return float(np.exp(2 * (point[-1] - point[-2])))


def _refining_rows(n_terms: int) -> int:
    affordable = max(_REFINING_CELLS / n_terms, np.sqrt(_REFINING_WORK / n_terms), _FULL_ROWS)
    return int(min(affordable, _MOST_REFINING_ROWS))


def _enough_terms(
    basis: Basis, inputs: np.ndarray, point: np.ndarray, settings: Model, strict: bool = False
) -> Basis:
    """Return the stated number of terms, or the fewest that omit little enough of these rows."""
    most = settings.most_terms
    if settings.n_terms != "auto":
        return basis.leading(most)
    counts = np.arange(1, most + 1)
    tolerance = _TOLERANCE * np.clip(counts / _CHEAP_TERMS, 1, AUTO_TERMS / _CHEAP_TERMS) ** 2
    if strict:
        tolerance = np.full(most, _FIXED_TOLERANCE)
    allowed = np.maximum(tolerance * _noise_share(point), 2e-14)  # rounding hides anything less
    size = 64
    while True:
        basis = basis.leading(size)
        lost = 1 - np.cumsum(np.square(basis.terms(inputs[:_PROBE_ROWS])).mean(axis=1))
        if strict:  # also between and beyond the rows
            lost = np.maximum(lost, 1 - np.cumsum(basis.eigenvalues))
        if (enough := lost <= allowed[:size]).any():
            return basis.leading(max(int(enough.argmax()) + 1, _FEWEST_TERMS))
        worth_doubling = len(inputs) <= AUTO_FEW_ROWS and lost[-1] > SERIOUS * _noise_share(point)
        if size >= most or (size >= AUTO_TERMS and not worth_doubling):
            return basis
        size *= 2
