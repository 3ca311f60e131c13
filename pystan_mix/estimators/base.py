"""What all the estimators share: reading X and y, predicting, saving and reporting."""

import os
import platform
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from importlib.metadata import version
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar, cast

import joblib
import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from pystan_mix import __version__
from pystan_mix.core.predictive import Mixture
from pystan_mix.diagnostics.calibration import Calibration, judge_leave_one_out, pointwise_tree
from pystan_mix.diagnostics.convergence import Diagnosis
from pystan_mix.engine.build import Program
from pystan_mix.engine.journal import Journal, current_journal
from pystan_mix.engine.parallel import one_blas_thread
from pystan_mix.engine.toolchain import find_toolchain
from pystan_mix.settings import (
    check_choice,
    check_flag,
    check_fraction,
    check_jobs,
    check_size,
    resolve_seed,
)
from pystan_mix.storage import files as storage
from pystan_mix.tables import Encoder, named_frame, unmasked, without_summaries
from pystan_mix.tables.target_scale import TargetScale, read_target, target_name

if TYPE_CHECKING:
    from pystan_mix.report.page import Section

MAX_PREDICTED_DRAWS = 5e8
_BLOCK_ROWS = 128
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "arviz-stats")

Method = TypeVar("Method", bound=Callable[..., Any])


def all_or_nothing(fit: Method) -> Method:
    """Make a `fit` that fails, or is interrupted, leave the estimator as it was."""

    @wraps(fit)
    def guarded(self: Any, *arguments: Any, **options: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *arguments, **options)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)


class Regressor(RegressorMixin, BaseEstimator):
    """The base of the estimators.

    A subclass's `fit` calls `_learn_scaling`, and leaves in `datatree_` all the arrays that it
    predicts from, with the training rows of `_training_groups`. Its hooks work on the model's
    scale: encoded inputs without an intercept, and the standardised target.
    """

    _style: ClassVar[Literal["box", "standard"]]
    _title: ClassVar[str]
    # Fitted attributes that JSON can hold, and that are saved as they are.
    _saved: ClassVar[tuple[str, ...]] = ()

    scale: bool
    random_state: Any
    n_jobs: int | None
    progress: bool
    datatree_: xr.DataTree
    # What the command line knows of the table that it fitted; saved with the fit.
    _source: Mapping[str, Any] = MappingProxyType({})

    def _check_settings(self) -> None:
        """Refuse the bad arguments that can be told without the table."""

    def _check_size(self, n_rows: int, n_inputs: int) -> None:
        """Refuse a table that is known to have at least so many rows and encoded inputs."""

    def _predictor(self) -> Callable[[np.ndarray], Mixture]:
        """Return the function that gives the predictive distribution of a block of rows."""
        raise NotImplementedError

    def _function_draws(self, inputs: np.ndarray, every: int = 1) -> np.ndarray:
        """Return f at every `every`-th draw, as (chain, draw, row)."""
        raise NotImplementedError

    def _noise_draws(self) -> np.ndarray:
        """Return the noise's standard deviation at each draw, (chain, draw)."""
        raise NotImplementedError

    def _summary(self) -> dict[str, Any]:
        """Return this model's part of summary.json, which has at least "sampler"."""
        raise NotImplementedError

    def _pointwise(self, rows: np.ndarray | slice, every: int) -> xr.DataTree:
        """Return the draws of f and the log-likelihood at some training rows, in the units of y."""
        inputs, y = self._training_rows
        f = self._target.restore(self._function_draws(inputs[rows], every))
        return pointwise_tree(y[rows], f, self._target.spread * self._noise_draws()[:, ::every])

    def _calibration(self) -> Calibration:
        from pystan_mix.estimators.findings import left_out

        return judge_leave_one_out(left_out(self))

    def _sections(self) -> list["Section"]:
        """Return the sections of the report; `findings` has those that the estimators share."""
        raise NotImplementedError

    def diagnose(self) -> Diagnosis:
        """Say whether the draws can be taken for the posterior, and if not, what to try."""
        raise NotImplementedError

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the posterior mean, (n,), and on request the std, the noise included."""
        if not return_std:
            mean = self._by_blocks(self._encode(X), lambda mixture, _: mixture.mean())
            return self._target.restore(mean)
        mean, std = self._by_blocks(
            self._encode(X), lambda mixture, _: np.column_stack([mixture.mean(), mixture.std()])
        ).T
        return self._target.restore(mean), self._target.spread * std

    def predict_interval(self, X: Any, level: float = 0.9, of: str = "observation") -> np.ndarray:
        """Return equal-tailed intervals, (n, 2), of a new observation or of the `"mean"` f."""
        check_fraction("level", level)
        check_choice("of", of, "observation", "mean")
        ends = self._by_blocks(
            self._encode(X),
            lambda mixture, _: mixture.interval(level, with_noise=of == "observation"),
        )
        return self._target.restore(ends)

    def predict_frame(self, X: Any, level: float = 0.9) -> pd.DataFrame:
        """Return the columns mean, sd, lower and upper, in one pass over the draws."""
        check_fraction("level", level)
        table = self._by_blocks(
            self._encode(X),
            lambda mixture, _: np.column_stack(
                [mixture.mean(), mixture.std(), mixture.interval(level, with_noise=True)]
            ),
        )
        table = self._target.spread * table + self._target.centre * np.array([1, 0, 1, 1])
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(table, index, ["mean", "sd", "lower", "upper"])

    def predict_draws(self, X: Any) -> np.ndarray:
        """Return all the draws of f, as (chain, draw, n), in sampling order."""
        inputs = self._encode(X)
        check_size(
            f"All the draws for {len(inputs):,} rows",
            len(inputs) * self._n_draws,
            MAX_PREDICTED_DRAWS,
            "Ask for fewer rows at a time, or use predict and predict_interval.",
        )
        return self._target.restore(self._function_draws(inputs))

    def log_predictive_density(self, X: Any, y: Any) -> np.ndarray:
        """Return the log density of each y under its row's predictive distribution, (n,)."""
        inputs = self._encode(X)
        scaled = self._target.apply(read_target(y, len(inputs), missing_allowed=False))
        densities = self._by_blocks(inputs, lambda mixture, rows: mixture.log_density(scaled[rows]))
        return densities - np.log(self._target.spread)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the fit's verdict and its evidence as one HTML file. This samples nothing."""
        from pystan_mix.estimators.findings import write_report

        self._check_has_draws()
        write_report(self, path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, its training rows included, as one netCDF file that `load` reads."""
        check_is_fitted(self)
        storage.write(path, self.datatree_, self._header())

    def _save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Save a fit that holds the results of all its launches so far."""
        self.save(path)
        if self._finished:
            Journal(path).clear()
        elif journal := current_journal.get():
            journal.forget_passed()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "datatree_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = bool(self.scale)
        return tags

    def _learn_scaling(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Forget any earlier fit and learn the encoding. Return the encoded rows that have a y."""
        self._forget()
        name = target_name(y)
        X, y, self._rows_dropped = self._labelled_rows(*self._training_table(X, y))
        self._target = TargetScale.fit(y, name) if self.scale else TargetScale(name)
        self._encoder = Encoder.fit(X, self._style if self.scale else "none")
        return self._encoder.transform(X, warn=False), y

    def _forget(self) -> None:
        """Forget any earlier fit, and fix the seed and the settings of the next."""
        check_flag("scale", self.scale)
        check_flag("progress", self.progress)
        check_jobs(self.n_jobs)
        seed = resolve_seed(self.random_state)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.seed_ = seed
        versions = {"pystan-mix": __version__, "Python": platform.python_version()}
        self._provenance: dict[str, Any] = {
            # As JSON has them, so that a loaded fit reports the same.
            "settings": storage.as_json(self._settings()),
            "versions": versions | {name: version(name) for name in _LIBRARIES},
        }

    def _training_table(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return X as `_as_table` does, and y. A DataFrame loses any rows that sum up others."""
        table = self._as_table(X, reset=True)
        if not (self.scale and isinstance(table, pd.DataFrame)):
            return table, y
        return without_summaries(table, pd.Series(read_target(y, len(table), missing_allowed=True)))

    def _labelled_rows(self, X: Any, y: Any) -> tuple[Any, np.ndarray, int]:
        """Return the rows of a table from `_as_table` that have a y, and how many had none."""
        y = read_target(y, len(X), missing_allowed=self.scale)
        known = ~np.isnan(y)
        if not known.any():
            raise ValueError(
                f"None of the {len(y)} rows has a value of y. Give at least one row that does."
            )
        return (X, y, 0) if known.all() else (X[known], y[known], int((~known).sum()))

    def _as_table(self, X: Any, *, reset: bool) -> Any:
        """Return a DataFrame if the columns have names, and else an array."""
        if (frame := named_frame(X)) is not None:
            if reset:
                self.n_features_in_ = frame.shape[1]
                if all(isinstance(name, str) for name in frame.columns):
                    self.feature_names_in_ = np.array(frame.columns, dtype=object)
            return frame
        X = unmasked(X)
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "SU":
            X = np.array(X, dtype=object)  # so that numbers beside text stay numbers
        # The encoder names the row and the column of a value that is not finite, or not a number.
        array = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
        nested = array.dtype == object and any(isinstance(v, dict | list) for v in array.flat)
        # For nested values this raises the TypeError that scikit-learn's estimators all do.
        return array.astype(float, copy=False) if nested or array.dtype.kind in "biuf" else array

    def _encode(self, X: Any) -> np.ndarray:
        self._check_has_draws()
        return self._encoder.transform(self._as_table(X, reset=False))

    def _check_has_draws(self) -> None:
        check_is_fitted(self)
        if not self._n_draws:
            raise ValueError(
                "This is the checkpoint of a run that was interrupted during its warm-up, so it "
                "has no draws. Finish it with extend(), or with --resume."
            )

    def _training_groups(self, inputs: np.ndarray, y: np.ndarray) -> dict[str, xr.Dataset]:
        features = {"feature": np.array(self._encoder.output_names, dtype=object)}
        return {
            "constant_data": xr.Dataset({"inputs": (("row", "feature"), inputs)}, features),
            "observed_data": xr.Dataset({"y": ("row", y)}),
        }

    @property
    def _training_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The encoded inputs that the fit keeps, and their y in its own units."""
        tree = self.datatree_
        return tree["constant_data"]["inputs"].to_numpy(), tree["observed_data"]["y"].to_numpy()

    @property
    def _fitted_settings(self) -> dict[str, Any]:
        """The arguments as `fit` saw them. Later changes must not alter what the draws mean."""
        return self._provenance["settings"]

    @property
    def _finished(self) -> bool:
        """False if this is the checkpoint of a run that has more to do."""
        raise NotImplementedError

    @property
    def _rows_used(self) -> int:
        return len(self._training_rows[1])

    @property
    def _n_draws(self) -> int:
        sizes = self.datatree_["posterior"].sizes
        return sizes["chain"] * sizes["draw"]

    @property
    def _block_rows(self) -> int:
        """How many rows `_predictor` is given at a time."""
        return _BLOCK_ROWS

    def _by_blocks(
        self, inputs: np.ndarray, summarise: Callable[[Mixture, slice], np.ndarray]
    ) -> np.ndarray:
        predictor, size = self._predictor(), self._block_rows

        def summarise_block(first: int) -> np.ndarray:
            rows = slice(first, first + size)
            return summarise(predictor(inputs[rows]), rows)

        firsts = range(0, max(len(inputs), 1), size)
        if len(firsts) <= 4:
            return np.concatenate([summarise_block(first) for first in firsts])
        with one_blas_thread():
            parallel = joblib.Parallel(self.n_jobs, backend="threading")
            return np.concatenate(parallel(map(joblib.delayed(summarise_block), firsts)))

    def _compile(self, program: Program) -> None:
        """Build it now, so that this neither cuts into a progress bar nor counts as sampling."""
        program.executable()
        versions = self._provenance["versions"] | {"CmdStan": find_toolchain().version}
        self._provenance = self._provenance | {"versions": versions}

    def _warn_unless_converged(self) -> None:
        if not (diagnosis := self.diagnose()).converged:
            warnings.warn(str(diagnosis), ConvergenceWarning, stacklevel=4)

    def _settings(self) -> dict[str, Any]:
        settings = self.get_params(deep=False)
        if settings["random_state"] is not None:  # a generator cannot be written down
            settings["random_state"] = self.seed_
        return settings

    def _header(self) -> dict[str, Any]:
        """Return all that `datatree_` lacks, for `_restore`. Subclasses add to it."""
        optional = ("feature_names_in_", "n_features_in_", "seed_", *self._saved)
        return {
            "estimator": type(self).__name__,
            "settings": self._settings(),
            "provenance": self._provenance,
            "source": dict(self._source),
            "encoder": self._encoder.to_json(),
            "target": vars(self._target),
            "rows_dropped": self._rows_dropped,
            "attributes": {name: getattr(self, name) for name in optional if hasattr(self, name)},
        }

    def _restore(self, tree: xr.DataTree, header: dict[str, Any]) -> None:
        for name, value in header["attributes"].items():
            setattr(self, name, value)
        if hasattr(self, "feature_names_in_"):
            self.feature_names_in_ = np.array(self.feature_names_in_, dtype=object)
        self._encoder = Encoder.from_json(header["encoder"])
        self._target = TargetScale(**header["target"])
        self._rows_dropped = header["rows_dropped"]
        self._provenance, self._source = header["provenance"], header["source"]
        self.datatree_ = tree


class UnknownSetting(ValueError):
    """A saved header names an estimator or an argument that this release lacks."""


def restored(
    kinds: Iterable[type[Regressor]], tree: xr.DataTree, header: dict[str, Any]
) -> Regressor:
    """Return the estimator, of one of these kinds, whose `datatree_` and `_header` these are."""
    kind = {each.__name__: each for each in kinds}.get(header["estimator"])
    if kind is None:
        raise UnknownSetting(header["estimator"])
    if unknown := set(header["settings"]) - set(kind().get_params()):
        raise UnknownSetting(", ".join(sorted(unknown)))
    estimator = kind(**header["settings"])
    estimator._restore(tree, header)
    estimator._n_draws  # noqa: B018 - some estimators restore without looking at their draws
    return estimator
