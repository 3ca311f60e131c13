"""A mixture of networks and the Gaussian process, weighted by how they predict unseen rows."""

import time
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from pystan_mix.core.predictive import Mixture
from pystan_mix.diagnostics.calibration import Calibration, judge_pit
from pystan_mix.diagnostics.convergence import Diagnosis
from pystan_mix.engine.chains import Plan
from pystan_mix.estimators import stack_members
from pystan_mix.estimators.base import Regressor, all_or_nothing, restored
from pystan_mix.estimators.chained import Checkpoint, draws_dataset
from pystan_mix.estimators.network import NetworkRegressor
from pystan_mix.settings import check_positive, stream
from pystan_mix.stack.validation import Folds, forecast_unseen
from pystan_mix.stack.weights import Forecasts, best_spread, stacking_weights
from pystan_mix.tables import Encoder, JointEncoder
from pystan_mix.tables.target_scale import TargetScale, target_name
from pystan_mix.words import counted

if TYPE_CHECKING:
    from pystan_mix.report.page import Section

_AUTO_DRAWS = 2000
_ORDER_STREAM = 2**31


class StackedRegressor(Regressor):
    """A weighted mixture of its members' predictive distributions.

    `docs/stack.md` describes every argument and attribute.
    """

    _title = "Stack of Bayesian models"
    _saved = ("names_", "seconds_", "spread_")
    _encoder: JointEncoder
    estimators_: list[Regressor]
    names_: list[str]
    _members_left: int  # above 0 only in a checkpoint

    def __init__(
        self,
        estimators: Any = "auto",
        *,
        spread: float | str = "auto",
        scale: bool = True,
        chains: int = 4,
        warmup: int | str = "auto",
        draws: int | str = "auto",
        max_time: float | str = "auto",
        effort: float = 1.0,
        random_state: Any = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self.estimators = estimators
        self.spread = spread
        self.scale = scale
        self.chains = chains
        self.warmup = warmup
        self.draws = draws
        self.max_time = max_time
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any) -> Self:
        """Fit each member to all the rows, forecast rows that it has not seen, and weigh it."""
        self._fit(X, y, checkpoint=None, earlier=None)
        self._warn_unless_converged()
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the arguments and, if `deep`, each member as `name` and `name__argument`."""
        params = super().get_params(deep=False)
        for name, member in (
            stack_members.by_parameter_name(self.estimators).items() if deep else ()
        ):
            own = member.get_params() if isinstance(member, Regressor) else {}
            params = {name: member} | {f"{name}__{k}": value for k, value in own.items()} | params
        return params

    def set_params(self, **params: Any) -> Self:
        """Set arguments. `name` replaces a member, and `name__argument` sets one of its own."""
        self.estimators = params.pop("estimators", self.estimators)
        own = super().get_params(deep=False)
        for name in stack_members.by_parameter_name(self.estimators):
            if name in params and name not in own:
                self.estimators = stack_members.replaced(self.estimators, name, params.pop(name))
        return super().set_params(**params)

    def diagnose(self) -> Diagnosis:
        """Judge every member. The stack has converged only if they all have."""
        check_is_fitted(self)
        found = [member.diagnose() for member in self.estimators_]
        problems: list[str] = []
        notes: list[str] = []
        if self._members_left:
            problems.append(
                f"The run was interrupted with {counted(self._members_left, 'member')} still to "
                "fit. Repeat the command with --resume."
            )
        for name, weight, each in zip(self.names_, self.weights_, found, strict=True):
            if each.problems:  # the first is the gravest; the member's own diagnosis has the rest
                problems.append(
                    f"In {name!r}, which has {weight:.0%} of the weight: {each.problems[0]}"
                )
            notes += [f"In {name!r}: {note}" for note in each.notes]
        return Diagnosis(
            all(each.converged for each in found) and not self._members_left,
            max((each.max_rhat for each in found if each.max_rhat is not None), default=None),
            min((each.min_ess for each in found if each.min_ess is not None), default=None),
            tuple(problems),
            tuple(notes),
        )

    @all_or_nothing
    def _fit(
        self, X: Any, y: Any, checkpoint: Checkpoint, earlier: "StackedRegressor | None"
    ) -> None:
        """Fit, saving after each member. The members of an `earlier` fit to these rows are kept."""
        stack_members.check_members(self.estimators)
        check_positive("spread", self.spread, "auto")
        plan = Plan(self.chains, self.warmup, self.draws, self.max_time, self.effort)
        self._forget()
        name = target_name(y)
        table, y, self._rows_dropped = self._labelled_rows(*self._training_table(X, y))
        self._target = TargetScale.fit(y, name) if self.scale else TargetScale(name)
        inputs = Encoder.fit(table, "box" if self.scale else "none").transform(table, warn=False)
        folds = Folds.draw(self.seed_, inputs, y)
        if len(folds.scored) < 2:
            raise ValueError(
                "A stack weighs its members on rows that are held out, and 1 sample leaves none to "
                "fit. Give at least two different rows."
            )
        wanted = stack_members.build_members(
            self.estimators, self.get_params(deep=False), self.seed_, *inputs.shape
        )
        members, forecasts = [], []
        lengthen = earlier is not None and earlier._finished
        self.seconds_: list[float] = []
        for index, (given, member) in enumerate(wanted):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)  # the stack gives its own
                warnings.filterwarnings("ignore", "Some predictions go beyond")  # as folds may
                began = time.perf_counter()
                if earlier and index < len(earlier.estimators_):
                    member = _carried(earlier.estimators_[index], member, lengthen)
                    began -= earlier.seconds_[index]
                else:
                    member.fit(table, pd.Series(y, name=name))
                    if isinstance(self.estimators, str):
                        stack_members.finish_if_near(member, self.effort)
                self.seconds_.append(time.perf_counter() - began)
                encoded = member._encoder.transform(table, warn=False)
                forecasts.append(forecast_unseen(member, table, encoded, y, folds))
            members.append((given, member))
            self._members_left = len(wanted) - len(members)
            if checkpoint or not self._members_left:
                draws = _AUTO_DRAWS if plan.draws == "auto" else int(plan.draws)
                self._rows_used_count = len(y)
                self._combine(
                    members, forecasts, table.take(folds.scored, axis=0), y[folds.scored], draws
                )
            # Half lengthened, a stack would pass for one whose later members were never fitted.
            if checkpoint and not (self._members_left and lengthen):
                self._save_checkpoint(checkpoint)

    def _combine(
        self,
        members: list[tuple[str | None, Regressor]],
        forecasts: list[tuple[Forecasts, str]],
        table: Any,
        y: np.ndarray,
        draws: int,
    ) -> None:
        """Weigh the members by their forecasts of these rows, and fill `datatree_`."""
        self.names_ = stack_members.name_members(members)
        self._adopt([member for _, member in members])
        found, methods = map(list, zip(*forecasts, strict=True))
        self.weights_ = stacking_weights(np.array([each.log_density(y) for each in found]))
        pool = Forecasts.pooled(found, self.weights_)
        self.spread_ = best_spread(pool, y) if self.spread == "auto" else float(self.spread)
        found.append(pool.spread(self.spread_))
        by_row = ("model", "row")  # the members, and then the stack
        validation = {
            "weight": ("model", np.r_[self.weights_, 1.0]),
            "method": ("model", np.array([*methods, ""], dtype=object)),
            "log_density": (by_row, [each.log_density(y) for each in found]),
            "mean": (by_row, [each.mean() for each in found]),
            "pit": (by_row, [each.pit(y) for each in found]),
            "interval": (("row", "end"), found[-1].interval()),
        }
        sources = np.searchsorted(np.cumsum(self.weights_), (np.arange(draws) + 0.5) / draws)
        sources = stream(self.seed_, _ORDER_STREAM).permutation(sources)
        groups = self._training_groups(self._encoder.transform(table, warn=False), y) | {
            "posterior": draws_dataset({"member": ((), sources[None])}),
            "validation": xr.Dataset(validation),
        }
        tree = xr.DataTree.from_dict(groups)
        for index, member in enumerate(self.estimators_):
            tree[f"member_{index}"] = member.datatree_
            self._provenance["versions"] |= member._provenance["versions"]
        self.datatree_ = tree

    def _check_size(self, n_rows: int, n_inputs: int) -> None:
        stack_members.check_members(self.estimators)
        settings = self.get_params(deep=False)
        for _, member in stack_members.build_members(
            self.estimators, settings, 0, n_rows, n_inputs
        ):
            member._check_size(n_rows, n_inputs)

    def _adopt(self, members: list[Regressor]) -> None:
        self.estimators_ = members
        self._encoder = JointEncoder([member._encoder for member in members])

    @property
    def _finished(self) -> bool:
        return not self._members_left

    @property
    def _rows_used(self) -> int:
        return self._rows_used_count

    def _validation(self, name: str) -> np.ndarray:
        return self.datatree_["validation"][name].to_numpy()

    def _predictor(self) -> Callable[[np.ndarray], Mixture]:
        predictors = [member._predictor() for member in self.estimators_]
        target = self._target

        def predictor(inputs: np.ndarray) -> Mixture:
            parts = [
                predict(inputs[:, columns]).stretched(
                    member._target.spread / target.spread,
                    0,
                    (member._target.centre - target.centre) / target.spread,
                )
                for member, predict, columns in zip(
                    self.estimators_, predictors, self._encoder.parts, strict=True
                )
            ]
            pool = Mixture.of(parts, self.weights_)
            centre = pool.mean()[:, None]
            return pool.stretched(self.spread_, centre, centre)

        return predictor

    def _function_draws(self, inputs: np.ndarray, every: int = 1) -> np.ndarray:
        sources = self.datatree_["posterior"]["member"].to_numpy()[0, ::every]
        f = np.empty((len(sources), len(inputs)))
        for index, member in enumerate(self.estimators_):
            if count := int((sources == index).sum()):
                columns, step = self._encoder.parts[index], max(1, member._n_draws // count)
                own = np.concatenate(member._function_draws(inputs[:, columns], step))
                # Shuffled alike for all inputs, so that a member's chains do not show as a drift.
                picks = (
                    stream(self.seed_, _ORDER_STREAM, index).permutation(count) * len(own) // count
                )
                f[sources == index] = self._target.apply(member._target.restore(own[picks]))
        centre = f.mean(axis=0)
        return (centre + self.spread_ * (f - centre))[None]

    def _calibration(self) -> Calibration:
        return judge_pit(self._validation("pit")[-1], "held-out rows")

    def _summary(self) -> dict[str, Any]:
        from pystan_mix.estimators.stack_findings import stack_summary

        return stack_summary(self)

    def _sections(self) -> list["Section"]:
        from pystan_mix.estimators.stack_findings import stack_sections

        return stack_sections(self)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"estimators": stack_members.to_json(self.estimators)}

    def _header(self) -> dict[str, Any]:
        return super()._header() | {
            "members": [member._header() for member in self.estimators_],
            "members_left": self._members_left,
            "rows_used": self._rows_used,
        }

    def _restore(self, tree: xr.DataTree, header: dict[str, Any]) -> None:
        super()._restore(tree, header)
        members = [
            restored(stack_members.MEMBER_TYPES, tree.children[f"member_{index}"].copy(), each)
            for index, each in enumerate(header["members"])
        ]
        self._adopt(members)
        self.estimators = stack_members.from_json(self.estimators)
        self.weights_ = self._validation("weight")[:-1]
        self._members_left, self._rows_used_count = header["members_left"], header["rows_used"]


def _carried(earlier: Regressor, asked: Regressor, lengthen: bool) -> Regressor:
    """Return a member of an earlier fit. If that was finished, a network's chains go further."""
    earlier.set_params(n_jobs=asked.n_jobs, progress=asked.progress)
    if lengthen and isinstance(earlier, NetworkRegressor):
        lengths = {name: getattr(asked, name) for name in ("draws", "max_time", "effort")}
        earlier.set_params(**lengths).extend()
    return earlier
