"""Add to a formula what the fit's groups and time call for, and say how it uses each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pystan_mix.formula.changes import effects_change
from pystan_mix.formula.periods import length_of
from pystan_mix.formula.seasons import supported_seasons
from pystan_mix.formula.slopes import varying_slopes, within
from pystan_mix.formula.statement import Call, Formula, GroupEffects, Structure, Variable
from pystan_mix.tables.codings import Category, Coding, Date, Grouping, Number
from pystan_mix.tables.uses import Use

_FEWEST_FOR_TREND = 5  # distinct times. With fewer the trend is a line
_FEWEST_FOR_ERRORS = 8  # distinct times, to tell correlated errors from noise
_FEWEST_IN_SERIES = 4  # times for each group on average, to give it correlated errors of its own
_MOST_IN_SERIES = 20_000  # rows, past which those errors would be most of a fit's file
_FEWEST_TO_DRIFT = 4  # cycles, for a season to change its shape
_MOST_SCREENED = 50_000  # rows in which slopes and seasons are looked for
_MOST_ADJUSTED = 200  # inputs for which those rows are adjusted


def uses_of(formula: Formula, structure: Structure, names: Sequence[str]) -> dict[str, Use]:
    """Return what the formula, once it is completed, does with each column."""
    groupings = {*formula.groupings, *structure.groups}
    stated = {*formula.stated, *groupings, structure.time}
    taken = {*formula.taken, *groupings, structure.time}
    factors = {variable.name for variable in formula.variables() if variable.is_factor}
    _refuse_clashes(formula, groupings)
    uses = {}
    for name in names:
        role = "groups" if name in structure.groups else "time" if name == structure.time else ""
        uses[name] = Use(
            is_input=name in formula.flexible or (formula.has_dot and name not in taken),
            is_stated=name in stated,
            read_as="groups" if name in groupings else "labels" if name in factors else "",
            role=role,
        )
    return uses


def _refuse_clashes(formula: Formula, groupings: set[str]) -> None:
    ordinary = replace(
        formula, calls=tuple(each for each in formula.calls if each.function != "ar")
    )
    for name in (*formula.flexible, *ordinary.taken):
        if name in groupings:
            raise ValueError(
                f"{name!r} marks groups, so it cannot be in another term too: the data could not "
                "tell the two apart. Take it out of one."
            )
    for call in formula.calls_of("increasing", "decreasing"):
        rest = replace(formula, calls=tuple(each for each in formula.calls if each != call))
        for name in Formula(calls=(call,)).taken:
            if name in (*rest.flexible, *rest.taken):
                raise ValueError(
                    f"{call} would not be monotone, since {name!r} is in another term too. Take "
                    "it out of that one."
                )


@dataclass(frozen=True, eq=False)
class Sample:
    """Training rows, with a covariate for every column that is used."""

    covariates: Mapping[str, np.ndarray]
    codings: Mapping[str, Coding]
    inputs: np.ndarray  # f's
    y: np.ndarray

    def completed(self, formula: Formula, structure: Structure) -> Formula:
        """Return the formula with a term for each of the groups, and those of the time."""
        added = [self._effects_of(name, formula) for name in structure.groups]
        # A category of very many levels has been read as groups too.
        others = [name for name, coding in self.codings.items() if isinstance(coding, Grouping)]
        added += [GroupEffects((name,)) for name in others if name not in structure.groups]
        in_terms = {name for effects in formula.groups for name in effects.by}
        in_terms |= set(formula.groupings) - set(structure.groups)
        missing = tuple(each for each in added if each.name not in in_terms)
        formula = replace(formula, groups=formula.groups + missing)
        if structure.time is not None and isinstance(self.codings[structure.time], Number):
            return self._with_time(formula, structure.time, structure.groups)
        return formula

    def needs_time_in_f(self, formula: Formula, structure: Structure) -> bool:
        """Tell whether the dot should take in the time, because an input's effect changes with it.

        It is otherwise kept out, since f cannot carry a trend or a season past its last row.
        """
        time = structure.time
        if time is None or not isinstance(self.codings[time], Number):
            return False
        if not (formula.has_dot and self.inputs.size) or time in (
            *formula.flexible,
            *formula.taken,
        ):
            return False
        rows = slice(_MOST_SCREENED)
        labels = self.covariates[structure.groups[0]] if structure.groups else np.zeros(len(self.y))
        y = np.clip(self.y, *np.quantile(self.y, [0.005, 0.995]))
        x = self.inputs[rows, :_MOST_ADJUSTED]
        times = self.covariates[time][rows]
        is_varied = np.ptp(times) > 0
        return is_varied and effects_change(
            x, times, y[rows] / (np.abs(y).max() or 1), labels[rows]
        )

    def _effects_of(self, grouping: str, formula: Formula) -> GroupEffects:
        """Return an intercept for each group, and any slopes that vary between them."""
        offsets = Formula(calls=tuple(formula.calls_of("offset", "increasing", "decreasing")))
        names = [name for name in self._quantities if name not in offsets.taken]
        rows = slice(_MOST_SCREENED)
        x = self._standardised(names)[rows]
        others = self.inputs[rows, :_MOST_ADJUSTED]
        y = np.clip(self.y, *np.quantile(self.y, [0.005, 0.995]))[rows]
        found = varying_slopes(
            x, others, y / (np.abs(y).max() or 1), self.covariates[grouping][rows]
        )
        return GroupEffects((grouping,), tuple((Variable.of(names[each]),) for each in found))

    def _with_time(self, formula: Formula, time: str, groups: Sequence[str]) -> Formula:
        """Add whichever of a trend, seasons and correlated errors the formula does not state."""
        variable = Variable.of(time)
        times = self.covariates[time]
        n_times = len(np.unique(times))
        stated = {call.function for call in formula.calls if call.variable == variable}
        shapes = tuple(each for each in formula.calls if each.function not in ("season", "ar"))
        has_trend = time in (*formula.flexible, *replace(formula, calls=shapes).taken)
        if n_times < _FEWEST_FOR_TREND:
            return formula if has_trend else replace(formula, linear=(*formula.linear, (variable,)))

        calls = [] if has_trend else [Call("trend", variable)]
        if "season" not in stated:
            are_dates = isinstance(self.codings[time], Date)
            series = self._adjusted(time, groups)
            for period in supported_seasons(times, series, are_dates=are_dates):
                calls.append(Call("season", variable, period=period))
                if np.ptp(times) >= _FEWEST_TO_DRIFT * length_of(period):
                    calls.append(Call("season", variable, period=period, drifts=True))
        if "ar" not in stated:
            if n_times >= _FEWEST_FOR_ERRORS:
                calls.append(Call("ar", variable))
            if groups and self._has_series(groups[0], times):
                calls.append(Call("ar", variable, by=Variable.of(groups[0])))
        return replace(formula, calls=(*formula.calls, *calls))

    def _has_series(self, grouping: str, times: np.ndarray) -> bool:
        labels = self.covariates[grouping]
        n_states = len(np.unique(np.c_[labels, times], axis=0))
        return _FEWEST_IN_SERIES * len(np.unique(labels)) <= n_states <= _MOST_IN_SERIES

    def _adjusted(self, time: str, groups: Sequence[str]) -> np.ndarray:
        """Return y less its groups' means and a line in the other columns.

        A positive y is taken on the log scale, since seasons mostly grow with its level.
        """
        y = np.log(self.y) if self.y.min() > 0 else self.y / (np.abs(self.y).max() or 1)
        names = [name for name in self._quantities if name != time]
        columns = np.column_stack([y, self._standardised(names), self.inputs[:, :_MOST_ADJUSTED]])
        labels = self.covariates[groups[0]] if groups else np.zeros(len(y))
        y, others = np.hsplit(within(columns, np.unique(labels, return_inverse=True)[1]), [1])
        if 4 * others.shape[1] < len(y):
            y = y - others @ np.linalg.lstsq(others, y)[0]
        return y[:, 0]

    @property
    def _quantities(self) -> list[str]:
        """The columns that have a single slope: numbers, and categories of two levels."""
        names = []
        for name in self.covariates.keys() & self.codings.keys():
            coding = self.codings[name]
            has_levels = isinstance(coding, Category)
            if not has_levels or (type(coding) is Category and len(coding.levels) == 2):
                names.append(name)
        return [name for name in self.codings if name in names][:_MOST_ADJUSTED]

    def _standardised(self, names: Sequence[str]) -> np.ndarray:
        """Return columns with mean 0 and sd 1, and 0 in their gaps."""
        x = np.zeros((len(self.y), len(names)))
        for place, name in enumerate(names):
            values = self.covariates[name] / (np.nanmax(np.abs(self.covariates[name])) or 1)
            x[:, place] = np.nan_to_num(values - np.nanmean(values)) / (np.nanstd(values) or 1)
        return x
