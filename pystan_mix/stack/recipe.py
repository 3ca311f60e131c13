"""Which members a stack fits: at each turn, the one that promises the most for its cost."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pystan_mix.core.job import Settings
from pystan_mix.gp.family_choice import FamilyChoice
from pystan_mix.gp.settings import MAX_INPUTS, MAX_TERMS
from pystan_mix.gp.specify import FEWEST_TERMS, affordable_terms, room_for_terms
from pystan_mix.network.settings import auto_width
from pystan_mix.stack.promise import HeldOut, doubt_share, gain_in_mean, unevenness

# The rule. A member must promise this many nats a row for doubling the wait,
PRICE = 0.025
_PATIENCE = 10.0  # in which these first seconds are counted as already spent.
# Costs are nominal seconds of one core, so that the members do not depend on the machine.
_CELLS_PER_SECOND = 4e8  # rows × coefficients², of a closed form and its folds
_ITERATED = 3  # times as much, if it is not linear in y
_SEARCH_SECONDS = 1.0  # for the length scales of a thousand rows
_NETWORK_SECONDS = 45.0  # with its folds
# Promises. The first members are the baseline by which the others' are measured.
_BASELINE = np.inf
_UNMEASURED = 0.02
_DOUBT = 2.0  # nats in all that an uneven noise could gain, unseen
_ROUGH_SHARE = 0.3  # of that gain, which a rough term adds to it

_ROWS_PER_EFFORT = 3200  # a network starts with an effort in proportion to the rows,
_EFFORT = (0.13, 0.45)  # within these bounds
_DRAWS = 500  # of a closed form: they only serve predict_draws, and are most of the file
_SMALL_TERMS = 250
_CLASS_TERMS = 600  # for all the classes together
_LONG = 2500  # rows from which a network wider than this would have too few gradients
_LONG_WIDTH = 64
_MANY_INPUTS = 30  # a ball spreads its weight too thinly over more
_RELEVANCE_WEIGHTS = 2500
_FEWEST_NEURONS = 8


class Spec(NamedTuple):
    """A member: "network", "gp" or "trees", and its arguments."""

    model: str
    settings: dict[str, Any]


class Candidate(NamedTuple):
    """A member that a stack could have next."""

    name: str
    spec: Spec
    promise: float = _BASELINE  # nats a row
    cost: float = 0.0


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
    """What is known when the next member is to be chosen."""

    stack: Settings
    choice: FamilyChoice
    n_rows: int
    n_inputs: int  # of f. With none, every flexible member would be the line
    is_series: bool  # its rows are in time order, and no formula has said what the model is
    suits_trees: bool
    fitted: dict[str, HeldOut] = field(default_factory=dict)

    def candidates(self) -> Iterator[Candidate]:
        """Give all that are possible, whether or not they have been fitted."""
        has_line = self._room_for_line
        if has_line:
            yield from self._lines()
        if has_line and 0 < self.n_inputs <= MAX_INPUTS:
            yield self._process()
        if self.suits_trees and self.n_inputs:
            yield from self._trees()
        if "process" in self.fitted:
            yield from self._other_laws()
        if self.n_inputs:
            yield self._network()

    def _lines(self) -> Iterator[Candidate]:
        mean = self.choice.mean
        density = self.choice.density
        yield Candidate("line", self._member("linear", mean.name))
        # The stack itself gives heavier tails to a normal line.
        if density != mean and density.stricter is None:
            yield Candidate("shape line", self._member("linear", density.name))
        # Left-out rows hardly tell whether trend and season add or multiply. Forecasts do.
        rivals = [each for each in self.choice.rivals if each.support.pools_with(mean.support)]
        links = [each for each in rivals if each.aims_at_mean and each.support != mean.support]
        if self.is_series and links:
            yield Candidate("other link", self._member("linear", links[0].name))

    def _process(self) -> Candidate:
        """Labels tell too little to pay for a rough term, whose work the trees do."""
        family = self.choice.mean
        terms = self._all_terms
        shape: dict[str, Any] = {"covariance": "mixed"}
        if family.n_classes:
            terms = self._class_terms(family.outputs)
            shape = {"covariance": "matern32", "n_terms": terms}
        spec = self._member("gp", self._plain_family, **shape)
        return Candidate("process", spec, cost=self._cost(family.outputs * terms))

    def _trees(self) -> Iterator[Candidate]:
        settings: dict[str, Any] = {"scale": self.stack["scale"] and "unskew"}
        if not self.choice.density.n_classes:
            settings |= {"family": self._plain_family, **self.choice.settings_for_zeros}
        for method in ("extra", "boosted"):
            yield Candidate(method, Spec("trees", settings | {"method": method}))

    def _other_laws(self) -> Iterator[Candidate]:
        """Give the processes that have another law about the mean."""
        family = self.choice.density
        small = {"covariance": "matern52", "n_terms": _SMALL_TERMS}
        small_cost = _ITERATED * self._cost(_SMALL_TERMS)
        # The choice of family has already found that this one gains.
        is_proven = family != self.choice.mean
        if "noise" in family.accepts:
            promise = unevenness(self.fitted["process"]) + _DOUBT / self.n_rows
            spec = self._member("gp", family.name, noise="varying", **small)
            yield Candidate("varying", spec, _BASELINE if is_proven else promise, small_cost)
            spec = self._member("gp", family.name, noise="varying", covariance="mixed")
            cost = _ITERATED * self._cost(self._all_terms) + small_cost
            if self.n_rows > _SMALL_TERMS:
                yield Candidate("rough varying", spec, _ROUGH_SHARE * promise, cost)
        elif is_proven:
            yield Candidate("shape", self._member("gp", family.name, **small), cost=small_cost)
        if family.n_classes > 2 and family.looser and self._has_room(family.n_classes):
            terms = self._class_terms(family.n_classes)
            spec = self._member("gp", family.looser, covariance="matern32", n_terms=terms)
            cost = _ITERATED * self._cost(family.n_classes * terms)
            yield Candidate("unordered", spec, _UNMEASURED, cost)

    def _network(self) -> Candidate:
        """It gains where the process, which is smooth too, has gained and is still unsure."""
        simpler = [
            self.fitted[name] for name in ("line", "extra", "boosted") if name in self.fitted
        ]
        if "process" in self.fitted:
            process = self.fitted["process"]
            promise = gain_in_mean(process, simpler) * doubt_share(process)
        elif "line" in self.fitted:  # the table is too wide for a process
            promise = _UNMEASURED * self.n_rows / self.n_inputs
        else:
            promise = 0.0 if self._room_for_line else _BASELINE

        usual_width = auto_width(self.n_rows)
        # Labels often follow thresholds in a few inputs.
        if self.choice.density.n_classes or self.n_inputs > _MANY_INPUTS:
            affordable = _RELEVANCE_WEIGHTS // (self.n_inputs + 1)
            width = max(min(affordable, usual_width // 4), _FEWEST_NEURONS)
            spec = self._member(width, self._plain_family, prior="relevance")
        else:
            width = 2 * usual_width if self.n_rows < _LONG else _LONG_WIDTH
            spec = self._member(width, self._plain_family)
        return Candidate("network", spec, promise, _NETWORK_SECONDS)

    def _member(self, entry: int | str, family: str, **own: Any) -> Spec:
        if self.stack["scale"] and entry != "linear":
            own["scale"] = "unskew"
        own |= self.choice.settings_for_zeros
        return spec_of(entry, self.stack, family, self.n_rows, networks=1, **own)

    def _cost(self, coefficients: int) -> float:
        """Return that of a closed form."""
        search = _SEARCH_SECONDS * min(self.n_rows / 1000, 1) ** 2
        return search + self.n_rows * min(coefficients, self.n_rows) ** 2 / _CELLS_PER_SECOND

    @property
    def _plain_family(self) -> str:
        """A closed form gets heavy tails from the stack, and a network is quicker without.

        Nor does a network's noise vary, or on a sharp table it would call the hard rows noise.
        """
        return self.choice.mean.stricter or self.choice.mean.name

    @property
    def _all_terms(self) -> int:
        return affordable_terms("exact", self.n_rows)

    @property
    def _room_for_line(self) -> bool:
        return self.choice.density.outputs * (1 + self.n_inputs + FEWEST_TERMS) <= MAX_TERMS

    def _has_room(self, functions: int) -> bool:
        return room_for_terms(functions, 1 + self.n_inputs) >= FEWEST_TERMS

    def _class_terms(self, functions: int) -> int:
        room = room_for_terms(functions, 1 + self.n_inputs)
        return max(min(_CLASS_TERMS // functions, _SMALL_TERMS, room), FEWEST_TERMS)


def automatic(situation: Situation, held_out: list[HeldOut]) -> Iterator[Spec]:
    """Give the members in turn. The caller adds each one's forecasts to `held_out`."""
    spent = _PATIENCE
    while True:
        left = (each for each in situation.candidates() if each.name not in situation.fitted)
        best = _most_promising(left)
        if best is None or best.promise < PRICE * best.cost / spent:
            return
        yield best.spec
        situation.fitted[best.name] = held_out[-1]
        spent += best.cost


def _most_promising(candidates: Iterator[Candidate]) -> Candidate | None:
    """Return the one that promises the most for its cost. Nothing can outdo one of the baseline."""
    measured = []
    for candidate in candidates:
        if candidate.promise == _BASELINE:
            return candidate
        measured.append(candidate)
    return max(measured, key=lambda candidate: candidate.promise / candidate.cost, default=None)
