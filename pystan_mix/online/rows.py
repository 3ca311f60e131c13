"""How the online estimator takes in rows, on a scale that no later row can change."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from pystan_mix.estimators.base import Regressor
from pystan_mix.network.limits import check_inputs
from pystan_mix.online import window as scaling
from pystan_mix.online.window import Window
from pystan_mix.tables import Encoder, as_frame
from pystan_mix.tables.names import listed
from pystan_mix.tables.target_scale import TargetScale
from pystan_mix.words import counted

_LARGEST_TARGET = 1e30


class WindowedRegressor(Regressor):
    """A `Regressor` whose encoding comes from an initial window, or from given ranges."""

    _style = "box"
    _window: Window

    def _first_rows(self, table: Any, y: np.ndarray, name: str, by_name: bool) -> np.ndarray:
        """Learn the scaling from the start of `table`, and return all its rows encoded."""
        settings, frame = self._fitted_settings, as_frame(table)
        if not settings["scale"]:
            self._encoder, self._target = Encoder.fit(table, "none"), TargetScale(name)
            self._window = Window(0)
            return self._later_rows(np.empty((0, self._encoder.width)), table, y)
        ranges, given = scaling.read_ranges(settings["ranges"], [*frame]), settings["target_range"]
        complete, size = given is not None and len(ranges) == frame.shape[1], settings["window"]
        if size == "auto":
            size = 0 if complete else scaling.AUTO_WINDOW
        if size < 2 and not complete:
            raise ValueError(
                f"window={size} leaves nothing to scale by. Use at least 2 rows, or give "
                "target_range and ranges for every column."
            )
        if not given:  # y has no scale until it varies, so the window waits for that
            size = max(size, int(np.append(y != y[0], True).argmax()) + 1)
        self._target = scaling.target_scale(y[:size], name, given)
        self._encoder, self._window = scaling.open_window(frame, size, ranges, by_name=by_name)
        return self._later_rows(np.empty((0, self._encoder.width)), frame, y)

    def _later_rows(self, earlier: np.ndarray, table: Any, y: np.ndarray) -> np.ndarray:
        """Return the `earlier` encoded rows followed by those of `table`."""
        with np.errstate(over="ignore"):
            reach = np.abs(self._target.apply(y))
        if reach.max() > _LARGEST_TARGET:
            raise ValueError(
                f"y={y[reach.argmax()]:g} is too large for the model's scale, where the limit is "
                f"{_LARGEST_TARGET:g}. Correct or drop that row, or rescale y."
            )
        frame = self._encoder.align(table)
        self._encoder, self._window, earlier = scaling.wake(
            self._encoder, self._window, earlier, frame
        )
        inputs = self._encoder.transform(frame, warn=False)
        if not self._fitted_settings["scale"]:
            check_inputs(inputs, self._encoder.output_names, ", or use scale=True")
        elif found := scaling.outside(self._encoder, inputs, -1, 1):
            rows = counted(int(np.any([*found.values()], axis=0).sum()), "row")
            warnings.warn(
                f"In {rows}, {listed(found)} left the range or the levels that set the scaling. "
                "Numbers beyond it are compressed, and new levels count as the average level. "
                "Raise window, or give ranges.",
                UserWarning,
                stacklevel=2,
            )
        return np.concatenate([earlier, inputs])

    def _reopened_rows(self, table: Any, y: np.ndarray) -> np.ndarray:
        """Learn the scaling again, from an unfilled window and `table`. `y` is for both."""
        frame = scaling.with_open_rows(self._window, self._encoder.align(table))
        return self._first_rows(frame, y, self._target.name, self._encoder.by_name)

    def _design(self, inputs: np.ndarray) -> np.ndarray:
        if self._fitted_settings["scale"]:
            return self._window.design(self._encoder, inputs)
        return np.column_stack([np.ones(len(inputs)), inputs])

    def _encode(self, X: Any) -> np.ndarray:
        """Warn of inputs beyond all the rows so far, which reach further than the window did."""
        seen, _ = self._training_rows
        table = self._as_table(X, reset=False)
        inputs = self._encoder.transform(table, warn=False)
        found = scaling.outside(self._encoder, inputs, seen.min(axis=0), seen.max(axis=0))
        kinds = {column.kind for column in self._encoder.columns if column.name in found}
        if "category" in kinds or np.any(pd.isna(table)):
            self._encoder.transform(table)  # the encoder's warning names the levels and the gaps
        elif found:
            remarks = "; ".join(
                f"{name!r} is outside the training range in {counted(int(rows.sum()), 'row')}"
                for name, rows in found.items()
            )
            message = f"Some predictions go beyond the training data: {remarks}."
            warnings.warn(message, UserWarning, stacklevel=3)
        return inputs

    def _header(self) -> dict[str, Any]:
        return super()._header() | {"window": vars(self._window)}

    def _restore(self, tree: Any, header: dict[str, Any]) -> None:
        super()._restore(tree, header)
        self._window = Window(**header["window"])
