"""What a fit is asked to do, and where it keeps its progress."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pystan_mix.core.family import Support
from pystan_mix.engine.build import Program
from pystan_mix.engine.journal import Journal, current_journal
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.toolchain import find_toolchain
from pystan_mix.tables.labels import Labels

Settings = Mapping[str, Any]  # an estimator's arguments, as JSON has them


@dataclass(frozen=True)
class Job:
    """All that a fit is given but its rows."""

    estimator: str
    settings: Settings  # as `fit` saw them: later changes must not alter what the draws mean
    current: Settings  # as they are now, for the length of a run, its cores and its progress bars
    seed: int
    versions: Mapping[str, str]
    target_name: str
    features: Settings = field(default_factory=dict)  # scikit-learn's record of the columns
    source: Settings = field(default_factory=dict)  # what the command line knows of the file
    labels: Labels | None = None  # a classifier's classes
    pooled_with: Support | None = None  # that of a stack's other members, whose kind it must be of
    has_propensities: bool = False  # as the automatic stack's members have

    def runner(self) -> Runner:
        """Return what launches CmdStan for this job."""
        return Runner(self.current["n_jobs"], progress=self.current["progress"])

    def compiled(self, program: Program) -> Self:
        """Build it now, so that this neither cuts into a progress bar nor counts as sampling."""
        program.executable()
        return replace(self, versions={**self.versions, "CmdStan": find_toolchain().version})

    def call(self) -> str:
        """Return the constructor's call that repeats the fit."""
        given = {**self.settings, "random_state": self.seed}
        arguments = ", ".join(f"{name}={value!r}" for name, value in given.items())
        return f"{self.estimator}({arguments})"


@dataclass(frozen=True)
class Checkpoint:
    """A file that a run keeps up to date. `write` saves a posterior there."""

    path: str | os.PathLike[str]
    write: Callable[[Any, Any], None]

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def save(self, posterior: Any, *, with_all_launches: bool = False) -> None:
        """Save. The journal can forget the launches whose results the posterior holds."""
        self.write(self.path, posterior)
        if not with_all_launches:
            return
        journal = current_journal.get()
        if posterior.finished:
            Journal(self.path).clear()
        elif journal:
            journal.forget_passed()


class Throttle:
    """Spaces checkpoints so that they take at most 5% of a run."""

    def __init__(self, first_after: float = 0.0) -> None:
        self._due = time.monotonic() + first_after

    def __call__(self, save: Callable[..., object], *arguments: Any) -> None:
        """Call `save`, if it is time to."""
        began = time.monotonic()
        if began >= self._due:
            save(*arguments)
            self._due = began + 20 * (time.monotonic() - began)
