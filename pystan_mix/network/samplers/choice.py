"""Choose between the coupled and the direct sampler by predicted cost."""

import numpy as np

from pystan_mix.engine.chains import AUTO_WORK
from pystan_mix.engine.runner import Runner
from pystan_mix.network.samplers.direct import Direct
from pystan_mix.network.samplers.gibbs import Gibbs
from pystan_mix.words import counted

_EFFECTIVE_DRAWS_WANTED = 1200  # twice what an automatic run aims at, for the tails
_PILOT_STEPS = 40  # enough to place rho within a small factor
# Given the weights, a learned variation or gain can move little, whatever rho is.
_SLOWDOWN_FOR_LEARNING = 4


def choose_sampler(
    runner: Runner, rng: np.random.Generator, gibbs: Gibbs, direct: Direct, chains: int
) -> tuple[str, str]:
    """Return "gibbs" if it is predicted to converge within the automatic budget, and say why.

    A launch per step makes the coupled sampler the dearer of the two nearly always. It is
    preferred while affordable because every target that NUTS then meets is log-concave.
    """
    network, batch = gibbs.network, gibbs.batch_size(chains)
    allowed = AUTO_WORK * 2 / 3
    least_work = _EFFECTIVE_DRAWS_WANTED * gibbs.step_work(batch) / batch
    if network.learned[:2].any():
        least_work *= _SLOWDOWN_FOR_LEARNING
    if least_work > allowed:
        return "direct", (
            f"Whatever ρ is, the coupled sampler is predicted to converge in no less than "
            f"{least_work:,.0f} core-seconds. That is past the {allowed:.3g} allowed for it."
        )
    scalars, where = network.centre[None], ""
    if network.learned.any():
        with runner.bar("Pilot run", 3 * _PILOT_STEPS):
            state = direct.warm_up(runner, rng, 1, 2 * _PILOT_STEPS).state
            scalars = direct.advance(runner, rng, state, _PILOT_STEPS)[1]["scalars"][0]
        where = " in a pilot run"
    rho = float(np.quantile(network.rho_at(scalars), 0.9))
    relaxation = network.relaxation_steps(rho)
    # Predictions average the neurons, and the likelihood holds their common motion in place, so
    # they relax sooner than one neuron does.
    work = least_work * (1 + relaxation / network.n_neurons)
    steps = counted(round(max(relaxation, 1)), "outer step")
    reason = (
        f"With ρ = {rho:.3g}{where}, a neuron needs about {steps} "
        f"to relax, so the coupled sampler is predicted to converge in {work:,.0f} core-seconds. "
        f"That is {'within' if work <= allowed else 'past'} the {allowed:.3g} allowed for it."
    )
    return ("gibbs" if work <= allowed else "direct"), reason
