"""The truncated Gaussian process as a scikit-learn regressor: from a table to its statistics."""

import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import xarray as xr

from pystan_mix.engine.progress import progress_bar
from pystan_mix.estimators.base import all_or_nothing
from pystan_mix.estimators.chained import Checkpoint
from pystan_mix.gp import blocks as gp_blocks
from pystan_mix.gp.blocks import Partition, Partitions, Survey
from pystan_mix.gp.design import choose_basis
from pystan_mix.gp.posterior import EXACT_DRAWS, SummedGP
from pystan_mix.gp.settings import Settings, check_magnitudes
from pystan_mix.gp.statistics import Spectrum, Sums
from pystan_mix.settings import check_choice, stream
from pystan_mix.storage.files import Throttle
from pystan_mix.tables.repeats import first_of_each, resolve_repeats
from pystan_mix.tables.rows import spread_rows
from pystan_mix.tables.target_scale import target_name

KEPT_ROWS = 2000  # for the report
_FIRST_CHECKPOINT = 10.0  # seconds into the summing


class TruncatedGPRegressor(SummedGP):
    """A squared-exponential Gaussian process, cut to the leading terms of its Mercer expansion.

    Time is linear in the number of rows, and memory does not depend on it. `docs/gp.md` describes
    every argument.
    """

    def __init__(
        self,
        n_terms: int | str = "auto",
        length_scale: Any = "learn",
        amplitude: float | str = "learn",
        noise: float | str = "learn",
        smoothness: float | None = None,
        design_precision: float = 0.25,
        method: str = "stan",
        *,
        repeats: str = "auto",
        scale: bool = True,
        chains: int = 4,
        warmup: int | str = "auto",
        draws: int | str = "auto",
        max_time: float | str = "auto",
        random_state: Any = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self.n_terms = n_terms
        self.length_scale = length_scale
        self.amplitude = amplitude
        self.noise = noise
        self.smoothness = smoothness
        self.design_precision = design_precision
        self.method = method
        self.repeats = repeats
        self.scale = scale
        self.chains = chains
        self.warmup = warmup
        self.draws = draws
        self.max_time = max_time
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    @all_or_nothing
    def fit(self, X: Any, y: Any, *, checkpoint: Checkpoint = None) -> Self:
        """Find the posterior. A `checkpoint` file is kept up to date, for `load` and `extend`."""
        self._check_settings()
        name, table = target_name(y), self._training_table(X, y)
        partitions = gp_blocks.split_rows(*table, missing_allowed=bool(self.scale))
        self._fit_surveyed(gp_blocks.take_survey(partitions(), name), partitions, checkpoint)
        self._warn_unless_converged()
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add rows. The first batch settles the encoding, the scaling and the basis for good.

        The posterior is that of one fit to all the rows with that basis, and is drawn anew. All
        the new rows count, whatever `repeats` is.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        self._check_all_read()
        model = self._model
        self._check_run(model)
        table, y, dropped = self._labelled_rows(self._as_table(X, reset=False), y)
        model.check_table(self._rows_used + len(y), self._basis.n_inputs)
        inputs, known = self._training_rows
        rng = stream(0, self._rows_used)
        old, new = gp_blocks.merge_samples(rng, len(known), self._rows_used, len(y), KEPT_ROWS)
        added = self._encoder.transform(table.take(new, axis=0), warn=False)
        kept = self._training_groups(np.vstack([inputs[old], added]), np.r_[known[old], y[new]])
        self._rows_dropped += dropped
        self._source = {key: value for key, value in self._source.items() if key != "fingerprint"}
        self._add_rows(gp_blocks.split_rows(table, y, missing_allowed=False)(), len(y), kept, None)
        self._warn_unless_converged()
        return self

    def _check_settings(self) -> None:
        check_choice("repeats", self.repeats, "auto", "once", "keep")
        self._check_run(Settings.of(self.get_params()))

    def _check_size(self, n_rows: int, n_inputs: int) -> None:
        Settings.of(self.get_params()).check_table(n_rows, n_inputs)

    def _check_run(self, model: Settings) -> None:
        plan = self._plan()
        each = EXACT_DRAWS if plan.draws == "auto" else int(plan.draws)
        model.check_draws(each * (1 if model.method == "exact" else int(plan.chains)))

    def _fit_surveyed(self, survey: Survey, partitions: Partitions, checkpoint: Checkpoint) -> None:
        """Settle the encoding and the basis on the survey's sample, then read all the rows."""
        inputs, y = self._learn_scaling(survey.X, survey.y)
        self._rows_dropped = survey.rows_without_target
        model, n_rows = self._model, survey.rows
        model.check_table(n_rows, inputs.shape[1])
        check_magnitudes(inputs, self._target.apply(y))
        self.repeats_ = resolve_repeats(self.repeats, model.noise, inputs, y)
        if self.repeats_ == "once":
            firsts = first_of_each(inputs, y)
            inputs, y = inputs[firsts], y[firsts]
            n_rows = sum(int((~np.isnan(part[1])).sum()) for part in self._counted(partitions))
        self._rows_repeated, scaled = survey.rows - n_rows, self._target.apply(y)
        order = np.random.default_rng(0).permutation(len(y))
        self._basis, self._length_rows = choose_basis(
            inputs[order], scaled[order], n_rows, model, self._given_lengths()
        )
        self._spectrum = Spectrum.empty(self._basis.n_terms)
        rows = spread_rows(len(y), KEPT_ROWS)
        kept = self._training_groups(inputs[rows], y[rows])
        self._add_rows(self._counted(partitions), n_rows, kept, checkpoint)

    def _counted(self, partitions: Partitions) -> Iterable[Partition]:
        """Make a pass over the rows that the likelihood counts."""
        once = self.repeats_ == "once"
        return gp_blocks.once_each(partitions(), self._encoder) if once else partitions()

    def _resume(self, partitions: Partitions, checkpoint: Checkpoint) -> None:
        """Go on from a checkpoint or a finished fit of these partitions."""
        if not self._rows_unread:
            self.extend(checkpoint=checkpoint)
            return
        self._check_run(self._model)
        rest = gp_blocks.after_rows(self._counted(partitions), self._rows_used)
        kept = self._training_groups(*self._training_rows)
        self._add_rows(rest, self._rows_unread, kept, checkpoint)

    def _given_lengths(self) -> np.ndarray | None:
        """Return the fixed length scale of each encoded input, if they are fixed."""
        if isinstance(self._model.length_scale, str):
            return None
        given, encoder = np.array(self._model.length_scale, dtype=float), self._encoder
        if given.size == 1:
            return np.full(encoder.width, given.item())
        if len(given) == len(encoder.columns):
            return given.repeat([len(column.outputs) for column in encoder.columns])
        if len(given) != encoder.width:
            raise ValueError(
                f"length_scale has {len(given)} values, but X has {len(encoder.columns)} columns, "
                f"encoded as {encoder.width} inputs. Give one number, or one for each."
            )
        return given

    def _add_rows(
        self,
        partitions: Iterable[Partition],
        count: int,
        kept: dict[str, xr.Dataset],
        checkpoint: Checkpoint,
    ) -> None:
        """Add `count` rows to the statistics, and draw from the posterior that results."""
        spectrum, basis = self._spectrum, self._basis
        goal = spectrum.rows + count
        if goal <= basis.n_terms:
            parts = [gp_blocks.encode(self._encoder, self._target, part) for part in partitions]
            inputs, y = map(np.concatenate, zip(*parts, strict=True))
            self._settle(spectrum.with_rows(basis, inputs, y))
        else:
            sums = spectrum.sums()
            totals = gp_blocks.running_sums(
                sums, partitions, self._encoder, self._target, basis, self.n_jobs
            )
            throttle = Throttle(_FIRST_CHECKPOINT)

            def save(path: str | os.PathLike[str], sums: Sums) -> None:
                self._rows_unread = goal - sums.rows
                self._settle(sums.spectrum())
                self._draw_exactly(kept, count=1)
                self.save(path)

            shown = self.progress and count > gp_blocks.PARTITION_ROWS
            with progress_bar("Summing rows", count, shown=shown) as advance:
                for total in totals:
                    advance(total.rows - sums.rows)
                    sums = total
                    if checkpoint is not None and 0 < sums.rows < goal:
                        throttle(save, checkpoint, sums)
            self._settle(sums.spectrum())
        self._rows_unread = 0
        self._draw(kept, checkpoint)
