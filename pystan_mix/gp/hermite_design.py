"""Choose the Hermite terms from a sample of the rows: their place, length scales and number."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pystan_mix.families.normal import NORMAL
from pystan_mix.gp.learning import NOTABLE
from pystan_mix.gp.prior import amplitude_prior
from pystan_mix.gp.search import SCOUT_ROWS, Response, Search
from pystan_mix.gp.settings import AUTO_FEW_ROWS, AUTO_TERMS, Arguments
from pystan_mix.gp.truncated_evidence import truncated_evidence
from pystan_mix.gp.truncation import SERIOUS
from pystan_mix.solvers.climbing import Curved
from pystan_mix.terms.hermite import Hermite

# The omitted variance at which n_terms="auto" stops, as a share of the noise's. Past the cheap
# terms it grows as their cost does, with their square, to 0.0064.
_TOLERANCE = 1e-4
_CHEAP_TERMS = 256
# A user who fixes everything asks for one particular process, and on a small table gets it.
_FIXED_TOLERANCE = 1e-12
_FIXED_ROWS = 20_000
_FEWEST_TERMS = 16
_PROBE_ROWS = 2000  # at which the omitted variance is measured

_FARTHEST = 1e4  # spreads from the middle, to which a wild input is pulled in for the search
_SEARCHED_ROWS = 1000  # under the whole process. The truncated one then goes on to more
_FEW_INPUTS = 3  # among more, the scouts may take one that matters for irrelevant
_MOST_REFINING_ROWS = 20_000  # more would hardly move the length scales
_REFINING_CELLS = 1e6  # rows × terms that one gradient may take
_REFINING_WORK = 4e9  # or, with many terms, rows² × terms
_REFINING_ROUNDS = 3
_REFINING_STEPS = 10  # in each
_SETTLED = 0.3  # a change in a log length scale that leaves the best degrees much as they were
_IRRELEVANT = 10  # spreads, beyond which a length scale's changes do not matter


class Designed(NamedTuple):
    """The terms, and how many rows their length scales were learned from."""

    basis: Hermite
    length_rows: int


def choose_basis(
    inputs: np.ndarray, y: np.ndarray, n_rows: int, arguments: Arguments, given: np.ndarray | None
) -> Designed:
    """Take a sample of `n_rows`, in random order, and any length scales that are `given`."""
    n_inputs = inputs.shape[1]
    if arguments.scale:
        middles = np.zeros(n_inputs)
        spreads = np.ones(n_inputs)
    else:
        middles, spreads = _bulk(inputs)
    centres, widths = _place(middles, spreads, arguments)
    basis = Hermite(
        centres,
        widths,
        arguments.design_precision,
        length_scales=widths if given is None else given,
        degrees=np.zeros((1, n_inputs), int),
    )
    if not n_inputs or (given is not None and arguments.n_terms != "auto"):
        return Designed(basis.leading(arguments.most_terms), 0)
    spreads = np.where(spreads > 0, spreads, widths)
    return _Designer(basis, inputs, y, n_rows, middles, spreads, arguments, given).designed()


def _bulk(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each input's mean and sd, with wild values pulled in first."""
    low, high = np.quantile(inputs, [0.1, 0.9], axis=0, method="nearest")
    reach = np.where(high > low, 3 * (high - low), np.inf)
    tame = np.clip(inputs, low - reach, high + reach)
    return tame.mean(axis=0), np.where(np.ptp(tame, axis=0) > 0, tame.std(axis=0), 0)


def _place(
    middles: np.ndarray, spreads: np.ndarray, arguments: Arguments
) -> tuple[np.ndarray, np.ndarray]:
    """Return the design's centres and widths: on the inputs, or else the paper's 0 and 1.

    A stated number of terms means the paper's own, for each input that could be from its design.
    """
    design_sd = 0.5 / np.sqrt(arguments.design_precision)
    is_constant = spreads == 0
    is_near = np.maximum(np.abs(middles), spreads) <= 3 * design_sd
    fills_design = is_constant | (spreads >= design_sd / 10)
    as_given = is_near & fills_design & (arguments.n_terms != "auto")
    return np.where(as_given, 0.0, middles), np.where(as_given | is_constant, 1.0, spreads)


@dataclass(frozen=True, eq=False)
class _Designer:
    """Runs the shared search, and goes on to more rows where the terms make that affordable."""

    placed: Hermite
    inputs: np.ndarray
    y: np.ndarray
    n_rows: int
    middles: np.ndarray
    spreads: np.ndarray
    arguments: Arguments
    given: np.ndarray | None

    def designed(self) -> Designed:
        point = self._search.scouted()
        basis = self._sized(point)
        searched_rows = min(len(self.y), _SEARCHED_ROWS)
        # With few terms, all the rows are refined on for less than these would cost in full.
        refining_is_cheaper = (
            self.given is None
            and len(self.y) > searched_rows
            and basis.width <= _CHEAP_TERMS
            and basis.n_inputs <= _FEW_INPUTS
        )
        if searched_rows > SCOUT_ROWS and not refining_is_cheaper:
            point = self._search.climbed(point)
            basis = self._sized(point)
        if self.given is not None:
            return Designed(basis, 0)
        return self._refined(basis, point, searched_rows)

    def _refined(self, basis: Hermite, point: np.ndarray, searched_rows: int) -> Designed:
        """Climb the truncated model's own evidence, if rows remain or the truncation matters."""
        length_rows = searched_rows
        for _ in range(_REFINING_ROUNDS):
            rows = min(len(self.y), _refining_rows(basis.width))
            omitted = basis.unseen(basis.eigenfunctions(self.inputs[:searched_rows]).T).mean()
            if rows <= searched_rows and omitted <= NOTABLE * self._noise_share(point):
                break
            before = point
            point = self._climbed_on(basis, rows, point)
            basis = self._sized(point)
            length_rows = rows
            matters = basis.length_scales < _IRRELEVANT * self.spreads
            if np.abs(point - before)[:-2].max(where=matters, initial=0) < _SETTLED:
                break
        return Designed(basis, length_rows)

    def _climbed_on(self, basis: Hermite, rows: int, start: np.ndarray) -> np.ndarray:
        """The degrees are held, so the length scales may move only so far at a time."""
        to_noise = np.zeros(len(start))  # a point has only the factor on the first noise
        to_noise[-1] = np.log(self._first_noise)

        def evidence(point: np.ndarray) -> Curved:
            return truncated_evidence(basis, self.inputs[:rows], self.y[:rows], point + to_noise)

        return self._search.refined(evidence, start, _REFINING_STEPS)

    @cached_property
    def _size(self) -> float:
        return NORMAL.size(self.y)

    @property
    def _first_noise(self) -> float:
        """That which is given, or else all of y, since nothing is explained yet."""
        return self._size if self.arguments.noise == "learn" else self.arguments.noise

    @cached_property
    def _search(self) -> Search:
        count = min(len(self.y), _MOST_REFINING_ROWS)
        reach = _FARTHEST * self.spreads
        response = Response(
            x=np.clip(self.inputs[:count] - self.middles, -reach, reach),
            values=self.y[None, :count],
            precisions=np.full((1, count), self._first_noise**-2.0),
            weights=np.ones(count),
            line=np.zeros((count, 0)),
        )
        return Search(
            "squared_exponential",
            response,
            self.spreads,
            amplitude=amplitude_prior(self._size, self.arguments.amplitude),
            learns_noise=self.arguments.noise == "learn",
            given_lengths=self.given,
            most_rows=_SEARCHED_ROWS,
        )

    def _noise_share(self, point: np.ndarray) -> float:
        """Return the noise's variance over the prior's."""
        scales = self._search.scales_at(point)
        return (self._first_noise * scales.noise_factor / scales.amplitude) ** 2

    def _sized(self, point: np.ndarray) -> Hermite:
        """Return enough terms for the length scales at this point."""
        lengths = self.given
        if lengths is None:
            lengths = self._search.scales_at(point).kernel.length_scales[0]
        basis = replace(self.placed, length_scales=lengths)
        if not self.arguments.samples_lengths:
            return self._enough_terms(basis, point)
        # The terms must also serve the shorter scales that are drawn.
        halved = self._enough_terms(replace(basis, length_scales=lengths / 2), point)
        return replace(basis, degrees=halved.degrees)

    def _enough_terms(self, basis: Hermite, point: np.ndarray) -> Hermite:
        """Return the stated number of terms, or the fewest that omit little enough of the rows."""
        arguments = self.arguments
        most = arguments.most_terms
        if arguments.n_terms != "auto":
            return basis.leading(most)
        all_fixed = self.given is not None and "learn" not in (arguments.amplitude, arguments.noise)
        strict = all_fixed and self.n_rows <= _FIXED_ROWS
        noise_share = self._noise_share(point)
        tolerance = np.full(most, _FIXED_TOLERANCE) if strict else _tolerances(most)
        allowed = np.maximum(tolerance * noise_share, 2e-14)  # rounding hides anything less
        size = 64
        while True:
            basis = basis.leading(size)
            values = basis.eigenfunctions(self.inputs[:_PROBE_ROWS])
            omitted = 1 - np.cumsum(np.square(values).mean(axis=1))
            if strict:  # also between and beyond the rows
                omitted = np.maximum(omitted, 1 - np.cumsum(basis.eigenvalues))
            enough = omitted <= allowed[:size]
            if enough.any():
                return basis.leading(max(int(enough.argmax()) + 1, _FEWEST_TERMS))
            worth_doubling = len(self.y) <= AUTO_FEW_ROWS and omitted[-1] > SERIOUS * noise_share
            if size >= most or (size >= AUTO_TERMS and not worth_doubling):
                return basis
            size *= 2


def _tolerances(most: int) -> np.ndarray:
    """Return the omitted variance, beside the noise's, that is allowed after each term."""
    counts = np.arange(1, most + 1)
    return _TOLERANCE * np.clip(counts / _CHEAP_TERMS, 1, AUTO_TERMS / _CHEAP_TERMS) ** 2


def _refining_rows(n_terms: int) -> int:
    affordable = max(_REFINING_CELLS / n_terms, np.sqrt(_REFINING_WORK / n_terms))
    return int(min(affordable, _MOST_REFINING_ROWS))
