"""A fitted sequence's regret, and what the paper's theorems say of it."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pystan_mix import theory
from pystan_mix.network.neurons import activate
from pystan_mix.network.settings import SCALARS
from pystan_mix.online.cloud import GAIN, NOISE, VARIATION, systematic_resample
from pystan_mix.online.forecasts import total_evidence
from pystan_mix.online.posterior import OnlinePosterior
from pystan_mix.settings import check_positive, finite_array
from pystan_mix.tables.rows import spread_rows

# Any member of the hull gives a valid bound, so these three limit only the time spent on
# tightening it: the neurons that are mixed, the rows that they are fitted to, and the steps.
_HULL_NEURONS = 256
_HULL_ROWS = 2000
_HULL_STEPS = 1000
# That member is then evaluated at so many rows at a time, which bounds the memory.
_BLOCK_ROWS = 1024
# So many draws of a learned scalar are enough for its histogram and its 90% interval.
_SCALAR_DRAWS = 1000
# The uniform prior is compared with the lattices of these resolutions.
_TRIED_RESOLUTIONS = [2**power for power in range(16)]


@dataclass(frozen=True)
class Regret:
    """Average regrets, (131)-(133), and their bounds, in the squared units of y.

    Attributes:
        square: The mean's half squared error less the competitor's, averaged over the rows.
        randomised: The same for a forecast that is drawn from the posterior.
        log: The same for the log score, times the noise's variance.
        square_bound: Theorem 9's bound on `square`.
        randomised_bound: Theorem 9's bound on `randomised`.
        log_bound: Theorem 8's bound on `log`.
        trivial_bound: The most that any forecaster with the networks' range could incur.
        rows: How many rows follow the scaling window.
        unmet: A sentence for each broken assumption. The bounds are then for comparison only.
        cumulative: The running sum of each figure, by row number.
    """

    square: float
    randomised: float
    log: float
    square_bound: float
    randomised_bound: float
    log_bound: float
    trivial_bound: float
    rows: int
    unmet: tuple[str, ...]
    cumulative: pd.DataFrame = field(repr=False, compare=False)

    @property
    def applies(self) -> bool:
        """Whether the bounds are proved for this fit."""
        return not self.unmet

    @property
    def beats_trivial(self) -> bool:
        """Whether the bound on square regret is below the trivial one."""
        return self.square_bound < self.trivial_bound


class NearestSetting(NamedTuple):
    """The nearest model that the theorems cover, and a sentence for each way that a fit differs."""

    setting: theory.SequenceSetting
    unmet: tuple[str, ...]


def measure_regret(fit: OnlinePosterior, competitor_values: Any) -> Regret:
    """Return the regrets beside the sharp forms of Theorems 8 and 9, for every prefix."""
    skipped = fit.skipped
    history = fit.history
    n_rows = len(fit.observations)
    competitor = fit.target.apply(_read_competitor(competitor_values, n_rows, skipped))
    y = fit.target.apply(fit.observations.y)
    setting, unmet = nearest_setting(fit)
    evidence = total_evidence(history)
    terms = theory.regret_terms(
        y=y[skipped:],
        competitor=competitor,
        mean=history["mean"][skipped:],
        variance=history["variance"][skipped:],
        log_density=np.diff(evidence)[skipped:],
        beta=setting.beta,
    )
    square_regret, randomised_regret, log_regret = terms.cumsum(axis=1)

    # Theorem 8: log regret is the forecasts' log loss less the competitor's.
    errors = y[skipped:] - competitor
    log_bound = _log_loss_bound(fit, setting, y, evidence[skipped]) - np.cumsum(errors**2) / 2

    # Theorem 9: the other two regrets exceed it by at most the gaps of Lemma 7.
    reach = _widest_reach(fit, setting)
    gaps = theory.lemma7_gap(
        error=errors, reach=max(reach, np.abs(competitor).max()), beta=setting.beta, form="sharp"
    )
    square_bound = log_bound + np.cumsum(gaps)

    worst_squares = np.square(np.abs(y[skipped:]) + reach)
    sums = {
        "square": square_regret,
        "randomised": randomised_regret,
        "log": log_regret,
        "square_bound": square_bound,
        "randomised_bound": square_bound,
        "log_bound": log_bound,
        "trivial_bound": np.cumsum(worst_squares - errors**2) / 2,
    }
    row_numbers = pd.Index(np.arange(skipped + 1, n_rows + 1), name="row")
    cumulative = pd.DataFrame(sums, row_numbers) * fit.target.spread * fit.target.spread
    n_forecast = len(competitor)
    averages = {name: float(cumulative[name].iloc[-1] / n_forecast) for name in sums}
    return Regret(**averages, rows=n_forecast, unmet=unmet, cumulative=cumulative)


def _log_loss_bound(
    fit: OnlinePosterior, setting: theory.SequenceSetting, y: np.ndarray, window_evidence: float
) -> np.ndarray:
    """Bound the forecasts' summed log loss, over β, at each row after the window.

    Lemma 9 bounds -log Z_n over all the rows, by the loss of the best lattice network and the log
    of the prior's size. The window's own part is known, and comes off.
    """
    hull_values = _hull_fit(fit, setting, fit.intake.design(fit.observations.inputs), y)
    hull_squares = np.cumsum(np.square(y - hull_values))
    # Lemma 11 says how close a lattice network comes to that member of the hull.
    rounding_squares = np.arange(1, len(y) + 1) * theory.lemma11_error(setting, "sharp")
    network_loss = np.square(np.sqrt(hull_squares) + np.sqrt(rounding_squares)) / 2
    log_prior_size = setting.log_size("sharp") + np.log(len(fit.variations))
    window_log_z = window_evidence + fit.skipped * np.log(2 * np.pi / setting.beta) / 2
    return (log_prior_size + window_log_z) / setting.beta + network_loss[fit.skipped :]


def _widest_reach(fit: OnlinePosterior, setting: theory.SequenceSetting) -> float:
    """Return the bound on |f| under the largest of the values of V."""
    fixed_variations = [value for value in fit.variations if value != "learn"]
    largest = max([setting.variation, *fixed_variations])
    return replace(setting, variation=largest).reach("sharp")


def regret_against_line(fit: OnlinePosterior) -> Regret:
    """Return the regret against the least-squares line through all the rows."""
    rows = fit.observations
    X = np.column_stack([np.ones(len(rows)), rows.inputs])
    coefficients, *_ = np.linalg.lstsq(X, fit.target.apply(rows.y))
    return measure_regret(fit, fit.target.restore(X @ coefficients))


def last_scalars(fit: OnlinePosterior) -> dict[str, np.ndarray]:
    """Return equally weighted draws of each learned scalar, from the last posterior."""
    cloud = fit.cloud("last")
    draws = cloud.scalars[systematic_resample(cloud.shares, _SCALAR_DRAWS, offset=0.5)]
    return {name: draws[:, SCALARS.index(name)] for name in _learned_scalars(fit)}


def _learned_scalars(fit: OnlinePosterior) -> list[str]:
    return [name for name in SCALARS if fit.job.settings[name] == "learn"]


def risk_bounds(fit: OnlinePosterior, noise: float | None) -> dict[str, theory.Bound]:
    """Return the sharp forms; risks are in the squared units of y, and the divergence in nats."""
    setting, unmet = nearest_setting(fit)
    spread = fit.target.spread
    if noise is None:
        true_noise = setting.beta**-0.5
    else:
        check_positive("noise", noise)
        true_noise = noise / spread
    if fit.job.settings["average"] == "last":
        unmet += ("They are proved for the Cesàro average only.",)
    if len(fit.variations) > 1:
        unmet += ("They are proved for one value of V.",)
    if fit.skipped:
        unmet += ("The scaling comes from the window's rows, so the rows are not independent.",)

    def for_this_fit(bound: theory.Bound, unit: float) -> theory.Bound:
        in_hull = "On the model's scale, the true mean lies in V times the neurons' convex hull."
        # That implies the bound's last assumption, that the true mean is bounded.
        assumes = (*bound.assumes[:-1], in_hull)
        return theory.Bound(unit * bound.value, unit * bound.trivial, unmet, assumes)

    divergence = theory.theorem11_bound(setting, form="sharp")
    risk = theory.corollary6_bound(setting, noise=true_noise, form="sharp")
    normal_risk = theory.theorem12_bound(setting, divergence=divergence.value, form="sharp")
    return {
        "corollary6": for_this_fit(risk, unit=spread * spread),
        "theorem11": for_this_fit(divergence, unit=1.0),
        "theorem12": for_this_fit(normal_risk, unit=spread * spread),
    }


def nearest_setting(fit: OnlinePosterior) -> NearestSetting:
    """Return the model with the likeliest V of a list, and the median of each learned scalar.

    For the uniform prior it has the resolution, a power of 2, that suits Theorem 11 best.
    """
    settings = fit.job.settings
    cloud = fit.cloud("last")
    medians = np.quantile(cloud.scalars, 0.5, axis=0, weights=cloud.shares, method="inverted_cdf")
    if settings["variation"] == "learn":
        variation = float(medians[VARIATION])
    else:
        variation = fit.variations[fit.variation_shares[-1].argmax()]
    setting = theory.SequenceSetting(
        n_rows=fit.rows_used,
        n_inputs=fit.tree["posterior"].sizes["input"],
        n_neurons=fit.chosen.n_neurons,
        resolution=settings["resolution"],
        variation=variation,
        beta=float(medians[NOISE]) ** -2,
        gain=float(medians[GAIN]),
        activation=settings["activation"],
        prior=settings["prior"],
    )
    if setting.prior == "uniform":
        lattices = [replace(setting, resolution=resolution) for resolution in _TRIED_RESOLUTIONS]
        setting = min(lattices, key=_divergence_bound)

    unmet = setting.unmet("sharp")
    learned = _learned_scalars(fit)
    if learned:
        unmet += (f"The theorems need fixed scalars, and this fit learns: {', '.join(learned)}.",)
    if not fit.diagnosis.converged:
        unmet += ("The theorems are about the exact posteriors, and this fit has not converged.",)
    return NearestSetting(setting, unmet)


def _divergence_bound(setting: theory.SequenceSetting) -> float:
    return theory.theorem11_bound(setting, form="sharp").value


def _read_competitor(values: Any, n_rows: int, skipped: int) -> np.ndarray:
    """Return the values after the window. Those inside it may be missing, or left out."""
    if n_rows == skipped:
        raise ValueError(
            f"All {n_rows} rows lie in the scaling window, so none was forecast. Add rows, lower "
            "window, give ranges and target_range, or use scale=False."
        )
    if np.ndim(values) != 1 or len(values) not in (n_rows, n_rows - skipped):
        raise ValueError(
            f"competitor_values has shape {np.shape(values)}, but the fit has {n_rows} rows. Give "
            "one value for each row, in order."
        )
    n_forecast = n_rows - skipped
    # Zeros stand in for the window, so that an error gives a bad value's place among all the rows.
    padded = [0.0] * skipped + list(values)[-n_forecast:]
    return finite_array("competitor_values", padded, 1)[skipped:]


def _hull_fit(
    fit: OnlinePosterior, setting: theory.SequenceSetting, X: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Return a member of V times the signed neurons' hull that is close to y.

    The theorems hold with any member in place of the projection, and are tighter the closer it is.
    This one mixes the posterior's neurons and the ball's corners, by the Frank-Wolfe method.
    """
    d = X.shape[1]
    cloud = fit.cloud("last")
    likeliest = np.argsort(-cloud.shares, kind="stable")[:_HULL_NEURONS]
    posterior_neurons = cloud.weights(likeliest).reshape(-1, d)[:_HULL_NEURONS]
    corners = np.eye(min(d, _HULL_NEURONS // 2), d)
    neurons = setting.gain * np.concatenate([posterior_neurons, corners, -corners])

    def basis(inputs: np.ndarray) -> np.ndarray:
        return setting.hull_variation * activate(setting.activation, inputs @ neurons.T)

    rows = spread_rows(len(y), _HULL_ROWS)
    coefficients = _frank_wolfe(basis(X[rows]), y[rows])
    blocks = [X[first : first + _BLOCK_ROWS] for first in range(0, len(X), _BLOCK_ROWS)]
    return np.concatenate([basis(block) @ coefficients for block in blocks])


def _frank_wolfe(basis: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return nearly the least-squares coefficients among those whose sizes sum to at most 1."""
    gram = basis.T @ basis
    products_with_y = basis.T @ y
    coefficients = np.zeros(basis.shape[1])
    for _ in range(_HULL_STEPS):
        downhill = products_with_y - gram @ coefficients
        # The direction is towards the corner of the constraint that is furthest downhill.
        steepest = np.abs(downhill).argmax()
        direction = -coefficients
        direction[steepest] += np.sign(downhill[steepest])
        curvature = direction @ gram @ direction
        if curvature <= 0:
            break
        coefficients += np.clip(downhill @ direction / curvature, 0, 1) * direction
    return coefficients
