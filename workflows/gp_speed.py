"""Claim: at 4,000 rows and two inputs, with everything learned, a default fit is at least 20 times
faster than scikit-learn's exact process and 10 times faster than NumPyro's HSGP under NUTS.

Each contender may use every core. Imports and compilation are not counted, for anyone. NumPyro
(the `benchmark` extra) has our priors, and runs fewer iterations than we do. About 4 minutes.
"""

import os
import time
from collections.abc import Callable
from typing import Any

import arviz_stats
import numpy as np
from common import parser, write_table
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from pystan_mix import TruncatedGPRegressor

Result = tuple[np.ndarray, np.ndarray, float | None]  # seconds, test predictions, least bulk ESS
SCALES = ("amplitude", "noise")


def simulate(
    rng: np.random.Generator, n: int, rough: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    X = rng.normal(size=(n, 2))
    f = np.sin(2 * X[:, 0]) + X[:, 0] * np.cos(1.5 * X[:, 1]) / 2
    if rough:
        f = np.sin(5 * X[:, 0]) * np.cos(4 * X[:, 1]) + np.abs(X[:, 0])
    return X, f + rng.normal(0, 0.2, n), f


def timed(work: Callable[[], Any]) -> tuple[np.ndarray, Any]:
    """Return the seconds on the clock and of the processors (CmdStan's too), and the result."""

    def now() -> np.ndarray:
        return np.array([time.perf_counter(), sum(os.times()[:4])])

    began = now()
    result = work()
    return now() - began, result


def least_ess(draws: list[np.ndarray]) -> float:
    return min(float(arviz_stats.ess(each, chain_axis=0, draw_axis=1)) for each in draws)


def ours(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, method: str) -> Result:
    model = TruncatedGPRegressor(method=method, random_state=0, progress=False)
    model.fit(X[:100], y[:100])
    seconds = np.median([timed(lambda: model.fit(X, y))[0] for _ in range(3)], axis=0)
    posterior = model.datatree_["posterior"]
    ess = least_ess([posterior[name].to_numpy() for name in SCALES]) if method == "stan" else None
    return seconds, model.predict(X_test), ess


def scikit_learn(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> Result:
    kernel = ConstantKernel() * RBF(np.ones(2)) + WhiteKernel(0.1)
    seconds, model = timed(lambda: GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y))
    return seconds, model.predict(X_test), None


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
    basis, test_basis = (eigenfunctions(jax.numpy.asarray(x), **box) for x in (X, X_test))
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

    compiling, _ = timed(lambda: run(2, 2))
    seconds, draws = timed(lambda: run(300, 500))
    mean = y.mean() + y.std() * np.asarray(test_basis) @ draws["weights"].mean(axis=(0, 1))
    return seconds - compiling, mean, least_ess([draws[name] for name in SCALES])


CONTENDERS: dict[str, Callable[..., Result]] = {
    "stan": lambda *data: ours(*data, "stan"),
    "exact": lambda *data: ours(*data, "exact"),
    "scikit-learn": scikit_learn,
    "numpyro": lambda *data: numpyro_hsgp(*data, centred=False),
    "numpyro-centred": lambda *data: numpyro_hsgp(*data, centred=True),
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=4000)
    arguments.add_argument("--rough", action="store_true", help="short waves, and a kink")
    others = list(CONTENDERS)[1:]
    arguments.add_argument("--against", nargs="+", default=others, choices=others)
    options = arguments.parse_args()
    rng = np.random.default_rng(0)
    (X, y, _), (X_test, y_test, f_test) = (
        simulate(rng, n, options.rough) for n in (options.rows, 2000)
    )
    rows: list[dict[str, Any]] = []
    for name in ["stan", *options.against]:
        (seconds, cpu), predictions, ess = CONTENDERS[name](X, y, X_test)
        rows.append(
            {
                "contender": name,
                "seconds": seconds,
                "times ours": seconds / rows[0]["seconds"] if rows else 1.0,
                "cpu seconds": cpu,
                "cpu times ours": cpu / rows[0]["cpu seconds"] if rows else 1.0,
                "test rmse": np.sqrt(np.mean(np.square(predictions - y_test))),
                "rmse to the true f": np.sqrt(np.mean(np.square(predictions - f_test))),
                "least ess of amplitude and noise": ess,
            }
        )
    write_table(options.out, "gp_speed", rows)


if __name__ == "__main__":
    main()
