"""The last step of any Gaussian process's fit: its draws."""

from dataclasses import replace

from pystan_mix.chains import run
from pystan_mix.chains.posterior import plan_of
from pystan_mix.core.job import Checkpoint, Settings
from pystan_mix.gp.posterior import READ_ON, GPPosterior
from pystan_mix.gp.settings import Arguments

EXACT_DRAWS = 1000  # what draws="auto" means for the closed form


def check_run(arguments: Arguments, settings: Settings) -> None:
    """Refuse a run whose draws would be too many to hold."""
    plan = plan_of(settings)
    each = EXACT_DRAWS if plan.draws == "auto" else plan.draws
    chains = 1 if arguments.method == "exact" else plan.chains
    arguments.check_draws(each * chains)


def check_all_read(fit: GPPosterior) -> None:
    """Refuse the checkpoint of a pass over the rows that was interrupted."""
    if fit.chosen.rows_unread:
        raise ValueError(f"This fit still has {fit.chosen.rows_unread:,} rows to read. {READ_ON}")


def drawn(fit: GPPosterior, checkpoint: Checkpoint | None) -> GPPosterior:
    """Sample the posterior in Stan, or draw from the closed form, as the method asks."""
    if fit.arguments.method == "stan":
        job = fit.job.compiled(fit.sampler().program)
        return run.start(replace(fit, job=job), checkpoint)
    draws = fit.job.current["draws"]
    return fit.with_exact_draws(EXACT_DRAWS if draws == "auto" else draws)


def extend(fit: GPPosterior, checkpoint: Checkpoint | None) -> GPPosterior:
    """Finish or lengthen the chains."""
    check_all_read(fit)
    if not fit.has_chains:
        raise ValueError(
            "A fit with method='exact' is complete, and has no chains to extend. There is "
            "nothing to do."
        )
    return run.extend(fit, checkpoint)
