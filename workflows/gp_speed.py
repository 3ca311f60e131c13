"""Claim: at 4,000 rows and two inputs, with everything learned, a default fit is at least 50 times
faster than scikit-learn's exact process and 10 times faster than NumPyro's HSGP under NUTS.

Each contender may use every core. Imports and compilation are not counted, for anyone. NumPyro
(the `benchmark` extra) has our priors, and runs fewer iterations than we do. About 4 minutes.
"""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import arviz_stats
import numpy as np
from common import CHAIN_AND_DRAW, parser, rmse, write_table
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from pystan_mix import TruncatedGPRegressor

SCALES = ("amplitude", "noise")
TEST_ROWS = 2000


class Result(NamedTuple):
    seconds: np.ndarray  # on the clock, and of the processors
    predictions: np.ndarray  # at the test rows
    least_ess: float | None  # the bulk ESS among `SCALES`, if the contender samples


def simulate(
    rng: np.random.Generator, n: int, rough: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return X, y and the true f."""
    X = rng.normal(size=(n, 2))
    if rough:
        f = np.sin(5 * X[:, 0]) * np.cos(4 * X[:, 1]) + np.abs(X[:, 0])
    else:
        f = np.sin(2 * X[:, 0]) + X[:, 0] * np.cos(1.5 * X[:, 1]) / 2
    return X, f + rng.normal(0, 0.2, n), f


def timed(work: Callable[[], Any]) -> tuple[np.ndarray, Any]:
    """Return the seconds on the clock and of the processors (CmdStan's too), and the result."""

    def now() -> np.ndarray:
        clock = time.perf_counter()
        *of_processors, _ = os.times()
        return np.array([clock, sum(of_processors)])

    began = now()
    result = work()
    return now() - began, result


def least_ess(draws: Any) -> float:
    """Take draws by name, each as (chain, draw)."""
    return min(float(arviz_stats.ess(np.asarray(draws[name]), **CHAIN_AND_DRAW)) for name in SCALES)


def ours(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, method: str) -> Result:
    model = TruncatedGPRegressor(method=method, random_state=0, progress=False)
    model.fit(X[:100], y[:100])  # compile, and import
    tries = []
    for _ in range(3):
        seconds, _ = timed(lambda: model.fit(X, y))
        tries.append(seconds)
    ess = least_ess(model.datatree_["posterior"]) if method == "stan" else None
    return Result(np.median(tries, axis=0), model.predict(X_test), ess)


def scikit_learn(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> Result:
    kernel = ConstantKernel() * RBF(np.ones(2)) + WhiteKernel(0.1)
    seconds, model = timed(lambda: GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y))
    return Result(seconds, model.predict(X_test), least_ess=None)


def numpyro_hsgp(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, centred: bool) -> Result:
    cores = min(os.cpu_count() or 1, 4)
    os.environ["XLA_FLAGS"] = (
        f"--xla_force_host_platform_device_count={cores} --xla_cpu_experimental_ynn_fusion_type="
    )
    import jax
    import numpyro
    from numpyro import distributions
    from numpyro.contrib.hsgp.laplacian import eigenfunctions
    from numpyro.contrib.hsgp.spectral_densities import diag_spectral_density_squared_exponential
    from numpyro.infer import MCMC, NUTS, init_to_median

    # By Riutort-Mayol et al.'s rule, m ≥ 1.75 L / ℓ. The basis is built once, outside the model.
    box = {"ell": [6.0, 6.0], "m": [10, 10]}
    basis = eigenfunctions(jax.numpy.asarray(X), **box)
    test_basis = eigenfunctions(jax.numpy.asarray(X_test), **box)
    scaled = (y - y.mean()) / y.std()

    def model() -> None:
        amplitude = numpyro.sample("amplitude", distributions.LogNormal(0, 1.5))
        noise = numpyro.sample("noise", distributions.LogNormal(np.log(0.3), 1.5))
        length = numpyro.sample("length", distributions.LogNormal(np.log(2) / 2, 1.5).expand([2]))
        spectrum = diag_spectral_density_squared_exponential(amplitude**2, length, **box, dim=2)
        spread = jax.numpy.sqrt(spectrum + 1e-12)
        if centred:
            weights = numpyro.sample("weights", distributions.Normal(0, spread))
        else:
            z = numpyro.sample("z", distributions.Normal().expand([len(spread)]))
            weights = numpyro.deterministic("weights", spread * z)
        numpyro.sample("y", distributions.Normal(basis @ weights, noise), obs=scaled)

    def run(warmup: int, draws: int) -> dict[str, np.ndarray]:
        kernel = NUTS(model, init_strategy=init_to_median)
        chains = MCMC(
            kernel, num_warmup=warmup, num_samples=draws, num_chains=cores, progress_bar=False
        )
        chains.run(jax.random.key(0))
        return jax.tree.map(np.asarray, chains.get_samples(group_by_chain=True))

    compiling, _ = timed(lambda: run(warmup=2, draws=2))
    seconds, draws = timed(lambda: run(warmup=300, draws=500))
    mean_weights = draws["weights"].mean(axis=(0, 1))
    predictions = y.mean() + y.std() * np.asarray(test_basis) @ mean_weights
    return Result(seconds - compiling, predictions, least_ess(draws))


CONTENDERS: dict[str, Callable[..., Result]] = {
    "stan": partial(ours, method="stan"),
    "exact": partial(ours, method="exact"),
    "scikit-learn": scikit_learn,
    "numpyro": partial(numpyro_hsgp, centred=False),
    "numpyro-centred": partial(numpyro_hsgp, centred=True),
}


def line_of(
    name: str, result: Result, default: Result, y_test: np.ndarray, f_test: np.ndarray
) -> dict[str, Any]:
    """Set a contender's result beside that of our default fit."""
    seconds, cpu_seconds = result.seconds
    times_ours, cpu_times_ours = result.seconds / default.seconds
    return {
        "contender": name,
        "seconds": seconds,
        "times ours": times_ours,
        "cpu seconds": cpu_seconds,
        "cpu times ours": cpu_times_ours,
        "test rmse": rmse(result.predictions, y_test),
        "rmse to the true f": rmse(result.predictions, f_test),
        "least ess of amplitude and noise": result.least_ess,
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=4000)
    arguments.add_argument("--rough", action="store_true", help="short waves, and a kink")
    others = [name for name in CONTENDERS if name != "stan"]
    arguments.add_argument("--against", nargs="+", default=others, choices=others)
    options = arguments.parse_args()
    rng = np.random.default_rng(0)
    X, y, _ = simulate(rng, options.rows, options.rough)
    X_test, y_test, f_test = simulate(rng, TEST_ROWS, options.rough)
    default = CONTENDERS["stan"](X, y, X_test)
    lines = [line_of("stan", default, default, y_test, f_test)]
    for name in options.against:
        result = CONTENDERS[name](X, y, X_test)
        lines.append(line_of(name, result, default, y_test, f_test))
    write_table(options.out, "gp_speed", lines)


if __name__ == "__main__":
    main()
