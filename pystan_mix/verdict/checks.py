"""What held-out rows say of a fit: independent checks, and a table of which explains which."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pystan_mix.core.findings import Finding
from pystan_mix.core.held_out import Checked
from pystan_mix.core.job import Settings
from pystan_mix.core.posterior import Posterior
from pystan_mix.diagnostics.stored import checked_forecasts
from pystan_mix.engine.parallel import one_blas_thread
from pystan_mix.stack.validation import is_awaited
from pystan_mix.verdict import bounds, cures, forecasts, groups, rows, scope
from pystan_mix.verdict.yardstick import Yardstick, yardsticks

Remarks = Iterable[Finding | str]  # a string is merely a note


@dataclass(frozen=True)
class Evidence:
    """All that the checks found."""

    findings: tuple[Finding, ...]
    yardsticks: dict[str, Yardstick]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Case:
    """A fit under examination. Each check is one of its methods, and knows of no other."""

    fit: Posterior

    @property
    def checked(self) -> Checked:
        return self.fit.checked

    @property
    def settings(self) -> Settings:
        return self.fit.job.settings

    @property
    def families_tried(self) -> list[str]:
        return self.fit.chosen.families_tried or [self.fit.family.name]

    @property
    def is_forecast(self) -> bool:
        return self.fit.chosen.held_out_by == "time"

    @cached_property
    def yardsticks(self) -> dict[str, Yardstick]:
        if self.is_forecast:
            return scope.naive_forecasts(self.fit)
        # Leaving single rows out would flatter them beside groups.
        return yardsticks(self.fit, self.checked) if self.fit.checks_single_rows else {}

    def leak(self) -> Remarks:
        is_label = bool(self.fit.family.n_classes)
        return rows.leaked_target(self.checked.rows, self.fit.encoder.columns, is_label)

    def unfinished(self) -> Remarks:
        if is_awaited(self.fit):
            cause = "The run was interrupted before its checks by groups or by time."
            yield Finding("unchecked", "care", cause, "Finish it with extend(), or --resume.")

    def copies(self) -> Remarks:
        """Copies that were held out together still teach a model that there is no noise."""
        fit = self.fit
        if fit.family.support.has_ties or fit.chosen.held_out_by not in ("rows", "copies"):
            return []
        with_posterior = [each for each in fit.contributors if each.model.has_posterior]
        heaviest = max(with_posterior or fit.contributors, key=lambda each: each.weight).model
        own_rows = heaviest.training_rows
        if own_rows is None:
            own_rows = fit.observations
        return rows.copied_rows(own_rows, heaviest.chosen.counts_copies_once, self.settings)

    def support(self) -> Remarks:
        family = self.fit.family
        return forecasts.wrong_family(self.checked, family, self.settings, self.families_tried)

    def outside(self) -> Remarks:
        return bounds.outside_support(self.checked, self.settings, self.families_tried)

    def follow_up(self) -> Remarks:
        return bounds.beyond_follow_up(self.checked, self.fit.observations)

    def uneven(self) -> Remarks:
        names = self.fit.encoder.output_names
        return forecasts.uneven_noise(self.checked, names, self.fit.family, self.settings)

    def tails(self) -> Remarks:
        family = self.fit.family
        return forecasts.heavy_tails(self.checked, family, self.settings, self.families_tried)

    def calibration(self) -> Remarks:
        cure = cures.for_miscalibration(self.settings, self.fit.family, self.families_tried)
        for finding in self.checked.calibration.findings:
            if finding.code == "miscalibrated":
                yield replace(finding, cure=cure)

    def reliability(self) -> Remarks:
        """Pass on any reason why the calibration could not be checked."""
        return [each for each in self.checked.calibration.findings if each.code != "miscalibrated"]

    def bias(self) -> Remarks:
        fit = self.fit
        families = [each.model.family for each in fit.contributors if each.weight]
        off_the_mean = [family for family in families if not family.aims_at_mean]
        if not off_the_mean or self.checked.censored is not None:
            return []
        # Within a level, groups and trends would pass for a bias.
        encoder = fit.encoder if fit.checks_single_rows else None
        return forecasts.biased_mean(self.checked, encoder, off_the_mean[0], self.settings)

    def serial(self) -> Remarks:
        if self.fit.family.n_classes or not self.fit.checks_single_rows:
            return []
        return rows.serial_errors(self.checked)

    def groups(self) -> Remarks:
        """Those that the model has effects for are no surprise."""
        fit = self.fit
        has_groups = any(column.kind == "groups" for column in fit.encoder.columns)
        return groups.shared_effects(fit) if fit.checks_single_rows and not has_groups else []

    def underfit(self) -> Remarks:
        others = self._own_line() or ({} if self.is_forecast else self.yardsticks)
        return forecasts.underfit(self.checked, others, self.settings)

    def naive(self) -> Remarks:
        return scope.behind_naive(self.checked, self.yardsticks) if self.is_forecast else []

    def _own_line(self) -> dict[str, Yardstick]:
        """Return a stack's linear member. It had the same folds, and a yardstick has not."""
        for index, member in enumerate(self.fit.contributors):
            if member.model.is_linear and member.model is not self.fit:
                stored = checked_forecasts(self.fit.tree)
                line = Yardstick(stored["log_density"][index], stored["mean"][index], None)
                return {"linear model": line}
        return {}


class Check(NamedTuple):
    """A check is not reported if one that would explain it has found something."""

    run: Callable[[Case], Remarks]
    explained_by: tuple[Callable[[Case], Remarks], ...] = ()
    passes_on_level: bool = False  # if it is bad, then so is the finding that explains it


_OF_THE_ROWS = (Case.leak, Case.unfinished, Case.copies)
_OF_ROWS_OR_SUPPORT = (*_OF_THE_ROWS, Case.support, Case.outside)
_OF_ROWS_OR_FAMILY = (*_OF_ROWS_OR_SUPPORT, Case.uneven, Case.tails)
CHECKS = (
    Check(Case.leak),
    Check(Case.unfinished),
    Check(Case.copies),
    Check(Case.support, explained_by=_OF_THE_ROWS),
    Check(Case.outside, explained_by=_OF_THE_ROWS),
    Check(Case.uneven, explained_by=_OF_ROWS_OR_SUPPORT, passes_on_level=True),
    Check(Case.tails, explained_by=(*_OF_ROWS_OR_SUPPORT, Case.uneven)),
    Check(Case.calibration, explained_by=_OF_ROWS_OR_FAMILY, passes_on_level=True),
    Check(Case.reliability),
    Check(Case.bias),
    Check(Case.follow_up),
    Check(Case.serial, explained_by=_OF_ROWS_OR_FAMILY),
    Check(Case.groups, explained_by=(*_OF_ROWS_OR_FAMILY, Case.serial)),
    Check(Case.naive),
    Check(
        Case.underfit, explained_by=(Case.leak, Case.copies, Case.serial, Case.groups, Case.naive)
    ),
)

_KNOWN: WeakKeyDictionary[Posterior, Evidence] = WeakKeyDictionary()


def evidence(fit: Posterior) -> Evidence:
    """Return it, working it out only once for each posterior."""
    if fit not in _KNOWN:
        _KNOWN[fit] = _gathered(Case(fit))
    return _KNOWN[fit]


@one_blas_thread()  # On small matrices more threads only spin, and far longer on a busy machine.
def _gathered(case: Case) -> Evidence:
    if len(case.checked.rows) < forecasts.FEWEST_ROWS:
        return Evidence(case.checked.calibration.findings, {})
    reported: dict[Callable[[Case], Remarks], Finding] = {}
    notes: list[str] = []
    for check in _checks_for(case):
        explanation = next((other for other in check.explained_by if other in reported), None)
        if explanation and not check.passes_on_level:
            continue
        for remark in check.run(case):
            if isinstance(remark, str):
                notes.append(remark)
            elif explanation is None:
                reported[check.run] = remark
            elif remark.level == "bad":
                reported[explanation] = replace(reported[explanation], level="bad")
    return Evidence(tuple(reported.values()), case.yardsticks, tuple(notes))


def _checks_for(case: Case) -> list[Check]:
    """Where a more flexible model is the cure for poor calibration, it is not advised twice."""
    if not cures.calibration_needs_flexibility(case.settings, case.fit.family, case.families_tried):
        return list(CHECKS)
    *others, underfit = CHECKS
    return [*others, Check(underfit.run, (*underfit.explained_by, Case.calibration))]
