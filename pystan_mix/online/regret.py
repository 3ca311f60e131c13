"""A fitted sequence's regret, and what the paper's theorems say of it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pystan_mix import theory
from pystan_mix.network.neurons import activate
from pystan_mix.network.settings import SCALARS
from pystan_mix.online.cloud import systematic
from pystan_mix.online.forecasts import total_evidence
from pystan_mix.online.posterior import OnlinePosterior
from pystan_mix.settings import check_positive, finite_array
from pystan_mix.tables.rows import spread_rows

# Any member of the hull gives a valid bound, so these limit only the time spent on tightening it.
_HULL_NEURONS = 256
_HULL_ROWS = 2000
_HULL_STEPS = 1000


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


def measure_regret(fit: OnlinePosterior, competitor_values: Any) -> Regret:
    """Return the regrets beside the sharp forms of Theorems 8 and 9, for every prefix."""
    inputs, y = fit.observations.inputs, fit.observations.y
    skipped, history = fit.skipped, fit.history
    g = fit.target.apply(_read_competitor(competitor_values, len(y), skipped))
    y, (setting, unmet) = fit.target.apply(y), fitted_setting(fit)
    beta, evidence = setting.beta, total_evidence(history)
    terms = theory.regret_terms(
        y=y[skipped:],
        competitor=g,
        mean=history["mean"][skipped:],
        variance=history["variance"][skipped:],
        log_density=np.diff(evidence)[skipped:],
        beta=beta,
    )
    errors, steps = y[skipped:] - g, np.arange(1, len(y) + 1)

    # Lemma 9 bounds -log Z_n over all the rows. The window's own part is known, and comes off.
    misses = np.cumsum(np.square(y - _hull_fit(fit, setting, fit.intake.design(inputs), y)))
    loss = np.square(np.sqrt(misses) + np.sqrt(steps * theory.lemma11_error(setting, "sharp"))) / 2
    cost = setting.log_size("sharp") + np.log(len(fit.variations))
    cost += evidence[skipped] + skipped * np.log(2 * np.pi / beta) / 2
    log_bound = cost / beta + loss[skipped:] - np.cumsum(errors**2) / 2

    listed = [value for value in fit.variations if value != "learn"]
    reach = replace(setting, variation=max([setting.variation, *listed])).reach("sharp")
    gaps = theory.lemma7_gap(
        error=errors, reach=max(reach, np.abs(g).max()), beta=beta, form="sharp"
    )
    square_bound = log_bound + np.cumsum(gaps)
    sums = dict(zip(("square", "randomised", "log"), terms.cumsum(axis=1), strict=True)) | {
        "square_bound": square_bound,
        "randomised_bound": square_bound,
        "log_bound": log_bound,
        "trivial_bound": np.cumsum(np.square(np.abs(y[skipped:]) + reach) - errors**2) / 2,
    }
    table = pd.DataFrame(sums, pd.Index(steps[skipped:], name="row"))
    table = table * fit.target.spread * fit.target.spread
    averages = {name: float(table[name].iloc[-1] / len(g)) for name in sums}
    return Regret(**averages, rows=len(g), unmet=unmet, cumulative=table)


def regret_against_line(fit: OnlinePosterior) -> Regret:
    """Return the regret against the least-squares line through all the rows."""
    rows = fit.observations
    X = np.column_stack([np.ones(len(rows)), rows.inputs])
    line = X @ np.linalg.lstsq(X, fit.target.apply(rows.y))[0]
    return measure_regret(fit, fit.target.restore(line))


def last_scalars(fit: OnlinePosterior) -> dict[str, np.ndarray]:
    """Return equally weighted draws of each learned scalar, from the last posterior."""
    cloud = fit.cloud("last")
    pairs = zip(SCALARS, cloud.scalars[systematic(cloud.shares, 1000, 0.5)].T, strict=True)
    return {name: draws for name, draws in pairs if fit.job.settings[name] == "learn"}


def risk_bounds(fit: OnlinePosterior, noise: float | None) -> dict[str, theory.Bound]:
    """Return the sharp forms; risks are in the squared units of y, and the divergence in nats."""
    (setting, unmet), spread = fitted_setting(fit), fit.target.spread
    if noise is not None:
        check_positive("noise", noise)
    broken = {
        "They are proved for the Cesàro average only.": fit.job.settings["average"] == "last",
        "They are proved for one value of V.": len(fit.variations) > 1,
        "The scaling comes from the window's rows, so the rows are not independent.": fit.skipped,
    }
    unmet += tuple(sentence for sentence, is_broken in broken.items() if is_broken)
    divergence = theory.theorem11_bound(setting, form="sharp")
    true_noise = setting.beta**-0.5 if noise is None else noise / spread
    bounds = {
        "corollary6": theory.corollary6_bound(setting, noise=true_noise, form="sharp"),
        "theorem11": divergence,
        "theorem12": theory.theorem12_bound(setting, divergence=divergence.value, form="sharp"),
    }
    in_hull = "On the model's scale, the true mean lies in V times the neurons' convex hull."
    units = dict.fromkeys(bounds, spread * spread) | {"theorem11": 1.0}
    return {
        name: theory.Bound(
            units[name] * bound.value,
            units[name] * bound.trivial,
            unmet,
            (*bound.assumes[:-1], in_hull),  # which implies the last, that it is bounded
        )
        for name, bound in bounds.items()
    }


def fitted_setting(
    fit: OnlinePosterior,
) -> tuple[theory.SequenceSetting, tuple[str, ...]]:
    """Return the nearest model that the theorems cover, and how the fit differs from it.

    It has the likeliest V of a list, and the posterior median of a learned scalar. For the uniform
    prior it has the resolution, a power of 2, that suits Theorem 11 best.
    """
    settings, cloud = fit.job.settings, fit.cloud("last")
    medians = np.quantile(cloud.scalars, 0.5, axis=0, weights=cloud.shares, method="inverted_cdf")
    variation, gain, noise = map(float, medians)
    if settings["variation"] != "learn":
        variation = fit.variations[fit.variation_shares[-1].argmax()]
    setting = theory.SequenceSetting(
        n_rows=fit.rows_used,
        n_inputs=fit.tree["posterior"].sizes["input"],
        n_neurons=fit.chosen.n_neurons,
        resolution=settings["resolution"],
        variation=variation,
        beta=noise**-2,
        gain=gain,
        activation=settings["activation"],
        prior=settings["prior"],
    )
    if setting.prior == "uniform":
        lattices = [replace(setting, resolution=2**power) for power in range(16)]
        setting = min(lattices, key=lambda each: theory.theorem11_bound(each, form="sharp").value)
    unmet = setting.unmet("sharp")
    if learned := [name for name in SCALARS if settings[name] == "learn"]:
        unmet += (f"The theorems need fixed scalars, and this fit learns: {', '.join(learned)}.",)
    if not fit.diagnosis.converged:
        unmet += ("The theorems are about the exact posteriors, and this fit has not converged.",)
    return setting, unmet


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
    padded = [0.0] * skipped + list(values)[len(values) - n_rows + skipped :]
    return finite_array("competitor_values", padded, 1)[skipped:]


def _hull_fit(
    fit: OnlinePosterior, setting: theory.SequenceSetting, X: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Return a member of V times the signed neurons' hull that is close to y.

    The theorems hold with any member in place of the projection, and are tighter the closer it is.
    This one mixes the posterior's neurons and the ball's corners, by the Frank-Wolfe method.
    """
    d, cloud = X.shape[1], fit.cloud("last")
    likeliest = np.argsort(-cloud.shares, kind="stable")[:_HULL_NEURONS]
    drawn = cloud.weights(likeliest).reshape(-1, d)[:_HULL_NEURONS]
    corners = np.eye(min(d, _HULL_NEURONS // 2), d)
    neurons = setting.gain * np.concatenate([drawn, corners, -corners])

    def basis(rows: np.ndarray) -> np.ndarray:
        return setting.hull_variation * activate(setting.activation, rows @ neurons.T)

    rows = spread_rows(len(y), _HULL_ROWS)
    values = basis(X[rows])
    gram, pull, mix = values.T @ values, values.T @ y[rows], np.zeros(len(neurons))
    for _ in range(_HULL_STEPS):
        slope = pull - gram @ mix
        direction, best = -mix, np.abs(slope).argmax()
        direction[best] += np.sign(slope[best])
        if (bend := direction @ gram @ direction) <= 0:
            break
        mix += np.clip(slope @ direction / bend, 0, 1) * direction
    return np.concatenate([basis(X[top : top + 1024]) @ mix for top in range(0, len(X), 1024)])
