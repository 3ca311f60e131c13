"""Which members a stack fits: the cheap ones first, and networks only where they may help."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pystan_mix.core.held_out import MOST_SCORED
from pystan_mix.core.job import Settings
from pystan_mix.gp.family_choice import FamilyChoice
from pystan_mix.gp.settings import MAX_INPUTS, MAX_TERMS
from pystan_mix.gp.specify import FEWEST_TERMS, room_for_terms
from pystan_mix.network.settings import auto_width
from pystan_mix.stack.weights import Score

_ROWS_PER_EFFORT = 3200  # a network starts with an effort in proportion to the rows,
_EFFORT = (0.13, 0.45)  # within these bounds
_DRAWS = 500  # of a closed form: they only serve predict_draws, and are most of the file
_SMALL_GP = {"covariance": "matern52", "n_terms": 250}
# Gains of the Gaussian process over the line, in nats per row.
_CURVED = 0.15  # below this, no network has been seen to beat the Gaussian process
_SHARP = 1.5  # above this, a rough term hides the shape of the noise
_OUT_OF_REACH = 0.2  # a gain from varying noise that a network without it cannot make up
_SHORT = 500  # rows on which an uneven noise is quicker to fit than to detect
_LONG = 2500  # rows from which a network wider than this would have too few gradients
_LONG_WIDTH = 64
_MANY_INPUTS = 30  # a ball spreads its weight too thinly over more
_RELEVANCE_WEIGHTS = 2500
_FEWEST_NEURONS = 8
_CLASS_TERMS = 150  # for each class


class Spec(NamedTuple):
    """A member: "network" or "gp", and its arguments."""

    model: str
    settings: dict[str, Any]


def spec_of(
    entry: int | str, stack: Settings, family: str, n_rows: int, networks: int, **own: Any
) -> Spec:
    """Return the member for a network's width, "gp" or "linear", with the stack's settings."""
    settings = {"family": family, "scale": stack["scale"]}
    if isinstance(entry, str):
        settings |= {"method": "exact", "draws": _DRAWS}
        if entry == "linear":
            settings["covariance"] = "linear"
        return Spec("gp", settings | own)
    settings |= {name: stack[name] for name in ("chains", "warmup", "draws", "max_time")}
    if stack["max_time"] != "auto":  # the rest is for the folds and the Gaussian processes
        settings["max_time"] = 0.5 * stack["max_time"] / networks
    effort = stack["effort"] * float(np.clip(n_rows / _ROWS_PER_EFFORT, *_EFFORT))
    settings |= {"n_neurons": int(entry), "sampler": "direct", "effort": effort}
    return Spec("network", settings | own)


@dataclass(frozen=True)
class Situation:
    """What is known when a candidate's turn comes. It has a pair of methods for each of them."""

    stack: Settings
    choice: FamilyChoice
    n_rows: int
    n_inputs: int
    is_series: bool  # its rows are in time order, and no formula has said what the model is
    scores: dict[str, Score] = field(default_factory=dict)  # of those that were fitted, by name

    @property
    def only_terms(self) -> bool:
        """Whether f has no input, so that every member would be the same model."""
        return not self.n_inputs

    def wants_line(self) -> bool:
        coefficients = self.choice.density.outputs * (1 + self.n_inputs + FEWEST_TERMS)
        return coefficients <= MAX_TERMS

    def line(self) -> Spec:
        return self._member("linear", self.choice.mean.name)

    def wants_shape_line(self) -> bool:
        """That of the family which scored best, unless it is the first with heavier tails."""
        density = self.choice.density
        return "line" in self.scores and density != self.choice.mean and density.stricter is None

    def shape_line(self) -> Spec:
        return self._member("linear", self.choice.density.name)

    def wants_other_link(self) -> bool:
        """Left-out rows hardly tell whether trend and season add or multiply. Forecasts do."""
        return self.is_series and "line" in self.scores and self._other_link is not None

    def other_link(self) -> Spec:
        return self._member("linear", str(self._other_link))

    def wants_mixed(self) -> bool:
        return "line" in self.scores and not self.only_terms and self.n_inputs <= MAX_INPUTS

    def mixed(self) -> Spec:
        return self._member("gp", self._plain_family, covariance="mixed")

    def wants_varying(self) -> bool:
        if "mixed" not in self.scores or "noise" not in self.choice.density.accepts:
            return False
        return self.n_rows <= _SHORT or self.scores["mixed"].has_uneven_errors

    def varying(self) -> Spec:
        shape = {"covariance": "mixed"} if self._affords_rough_term else _SMALL_GP
        return self._member("gp", self.choice.density.name, noise="varying", **shape)

    def wants_shape(self) -> bool:
        """Tell whether the family that scored best still lacks a member."""
        lacks_one = self.choice.density != self.choice.mean and "varying" not in self.scores
        return "mixed" in self.scores and lacks_one

    def shape(self) -> Spec:
        return self._member("gp", self.choice.density.name, **_SMALL_GP)

    def wants_unordered(self) -> bool:
        """Tell whether to try ordered classes without their order."""
        family = self.choice.density
        if "mixed" not in self.scores or family.n_classes <= 2 or family.looser is None:
            return False
        return self._class_terms >= FEWEST_TERMS

    def unordered(self) -> Spec:
        looser = str(self.choice.density.looser)
        return self._member("gp", looser, covariance="matern32", n_terms=self._class_terms)

    def wants_network(self) -> bool:
        scores = self.scores
        if self.only_terms:
            return False
        if "mixed" not in scores:
            return "line" not in scores or self.n_rows >= self.n_inputs
        is_comparable = "varying" in scores and self._affords_rough_term
        if is_comparable and scores["varying"].gain_over(scores["mixed"]) > _OUT_OF_REACH:
            return False
        if self.choice.density.n_classes and scores["mixed"].clearly_beats(scores["line"]):
            return True
        return not self._curvature < _CURVED

    def network(self) -> Spec:
        """Its noise is constant, or on a sharp table it would call the hard rows noise."""
        usual_width = auto_width(self.n_rows)
        # Labels often follow thresholds in a few inputs, which a GP would smooth over.
        if self.choice.density.n_classes or self.n_inputs > _MANY_INPUTS:
            affordable = _RELEVANCE_WEIGHTS // (self.n_inputs + 1)
            width = max(min(affordable, usual_width // 4), _FEWEST_NEURONS)
            return self._member(width, self._plain_family, prior="relevance")
        width = 2 * usual_width if self.n_rows < _LONG else _LONG_WIDTH
        return self._member(width, self._plain_family)

    def _member(self, entry: int | str, family: str, **own: Any) -> Spec:
        if self.stack["scale"] and entry != "linear":
            own["scale"] = "unskew"
        own |= self.choice.settings_for_zeros
        return spec_of(entry, self.stack, family, self.n_rows, networks=1, **own)

    @property
    def _plain_family(self) -> str:
        """A closed form gets heavy tails from the stack, and a network is quicker without."""
        return self.choice.mean.stricter or self.choice.mean.name

    @property
    def _other_link(self) -> str | None:
        """A family that was tried, and that aims at the mean on another support."""
        own = self.choice.mean.support
        others = [each for each in self.choice.rivals if each.support.pools_with(own)]
        return next(
            (each.name for each in others if each.aims_at_mean and each.support != own), None
        )

    @property
    def _curvature(self) -> float:
        return self.scores["mixed"].mean_gain_over(self.scores["line"])

    @property
    def _affords_rough_term(self) -> bool:
        """Such a term needs a column for every row."""
        return self.n_rows <= MOST_SCORED and self._curvature < _SHARP

    @property
    def _class_terms(self) -> int:
        room = room_for_terms(self.choice.density.n_classes, 1 + self.n_inputs)
        return min(_CLASS_TERMS, room)


class Candidate(NamedTuple):
    """A member that a stack may have."""

    name: str
    applies: Callable[[Situation], bool]
    spec: Callable[[Situation], Spec]


CANDIDATES = (  # in the order of their cost
    Candidate("line", Situation.wants_line, Situation.line),
    Candidate("shape line", Situation.wants_shape_line, Situation.shape_line),
    Candidate("other link", Situation.wants_other_link, Situation.other_link),
    Candidate("mixed", Situation.wants_mixed, Situation.mixed),
    Candidate("varying", Situation.wants_varying, Situation.varying),
    Candidate("shape", Situation.wants_shape, Situation.shape),
    Candidate("unordered", Situation.wants_unordered, Situation.unordered),
    Candidate("network", Situation.wants_network, Situation.network),
)


def automatic(situation: Situation, scores: list[Score]) -> Iterator[Spec]:
    """Give the members in turn. The caller adds each one's score to `scores` as it is fitted."""
    for candidate in CANDIDATES:
        if candidate.applies(situation):
            yield candidate.spec(situation)
            situation.scores[candidate.name] = scores[-1]
