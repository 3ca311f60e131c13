"""A fitted sequence's regret, and what the paper's theorems say of it."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pystan_mix import theory
from pystan_mix.network.model import SCALARS, activate
from pystan_mix.online.forecasts import total_evidence
from pystan_mix.settings import check_positive, finite_array
from pystan_mix.tables.rows import spread_rows

if TYPE_CHECKING:
    from pystan_mix.estimators.online import OnlineNetworkRegressor

_HULL_NEURONS = 256
_HULL_ROWS = 2000
_HULL_STEPS = 1000


@dataclass(frozen=True)
class Regret:
    """Average regrets, (131)-(133), and their bounds, in the squared units of y.

    The averages are over the `rows` after the scaling window. `cumulative` has the running sum of
    each figure, by row number. `unmet` has a sentence for each assumption of Theorems 8 and 9 that
    the fit breaks; the bounds are then for comparison only. `trivial_bound` holds for any
    forecaster with the networks' range.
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


def measure_regret(model: "OnlineNetworkRegressor", competitor_values: Any) -> Regret:
    """Return the regrets beside the sharp forms of Theorems 8 and 9, for every prefix."""
    inputs, y = model._training_rows
    skipped, history = model.window_, model._history
    g = model._target.apply(_read_competitor(competitor_values, len(y), skipped))
    y, (setting, unmet) = model._target.apply(y), fitted_setting(model)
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
    misses = np.cumsum(np.square(y - _hull_fit(model, setting, model._design(inputs), y)))
    loss = np.square(np.sqrt(misses) + np.sqrt(steps * theory.lemma11_error(setting, "sharp"))) / 2
    cost = setting.log_size("sharp") + np.log(len(model._variations))
    cost += evidence[skipped] + skipped * np.log(2 * np.pi / beta) / 2
    log_bound = cost / beta + loss[skipped:] - np.cumsum(errors**2) / 2

    listed = [value for value in model._variations if value != "learn"]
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
    table = table * model._target.spread * model._target.spread
    averages = {name: float(table[name].iloc[-1] / len(g)) for name in sums}
    return Regret(**averages, rows=len(g), unmet=unmet, cumulative=table)


def risk_bounds(model: "OnlineNetworkRegressor", noise: float | None) -> dict[str, theory.Bound]:
    """Return the sharp forms; risks are in the squared units of y, and the divergence in nats."""
    (setting, unmet), spread = fitted_setting(model), model._target.spread
    if noise is not None:
        check_positive("noise", noise)
    broken = {
        "They are proved for the Cesàro average only.": model._fitted_settings["average"] == "last",
        "They are proved for one value of V.": len(model._variations) > 1,
        "The scaling comes from the window's rows, so the rows are not independent.": model.window_,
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
    model: "OnlineNetworkRegressor",
) -> tuple[theory.SequenceSetting, tuple[str, ...]]:
    """Return the nearest model that the theorems cover, and how the fit differs from it.

    It has the likeliest V of a list, and the posterior median of a learned scalar. For the uniform
    prior it has the resolution, a power of 2, that suits Theorem 11 best.
    """
    settings, cloud = model._fitted_settings, model._cloud("last")
    medians = np.quantile(cloud.scalars, 0.5, axis=0, weights=cloud.shares, method="inverted_cdf")
    variation, gain, noise = map(float, medians)
    if settings["variation"] != "learn":
        variation = model._variations[model.variation_weights_.argmax()]
    setting = theory.SequenceSetting(
        n_rows=model._rows_used,
        n_inputs=model.datatree_["posterior"].sizes["input"],
        n_neurons=model.n_neurons_,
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
    if not model.diagnose().converged:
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
    model: "OnlineNetworkRegressor", setting: theory.SequenceSetting, X: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Return a member of V times the signed neurons' hull that is close to y.

    The theorems hold with any member in place of the projection, and are tighter the closer it is.
    This one mixes the posterior's neurons and the ball's corners, by the Frank-Wolfe method.
    """
    d, cloud = X.shape[1], model._cloud("last")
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
