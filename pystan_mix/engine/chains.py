"""Run any sampler's chains in blocks, so that a run can extend itself, be saved and go on.

Work is counted in nominal seconds: the time on one core, by a sampler's fixed formula. Block sizes
and seeds follow from it alone, so the draws depend on neither the clock nor the number of cores.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pystan_mix.engine.record import Chains, Record
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.sampler import Draws, Sampler, State, WarmedUp, join
from pystan_mix.engine.stan import Run
from pystan_mix.settings import check_count, check_positive, stream

# The automatic budget, in nominal seconds. It is about a minute on two cores.
AUTO_WORK = 110.0
# Each chain is a process.
MAX_CHAINS = 1000
# So many nominal seconds pass between checkpoints, and between looks at the budget.
_BLOCK_WORK = 10.0
# A block is never shorter than this, or its launches would cost more than its steps.
_FEWEST_BLOCK_STEPS = 10
# The first look at the verdict comes after a quarter of the budget, within these numbers of draws.
_EARLIEST_FIRST_LOOK = 100
_LATEST_FIRST_LOOK = 500
# Each goal is between these multiples of the draws so far.
_LEAST_GROWTH = 1.2
_MOST_GROWTH = 3
# An automatic run keeps at most this many draws per chain, and this many bytes.
_MOST_DRAWS = 20_000
_MOST_BYTES = 200e6
# A run is plainly stuck if it looks this many times too short, and the length that it needs is far
# out of reach. 30 times is an R-hat of 1.2, or an ESS of 20.
_STUCK_SHORTFALL = 30
# The step size is halved if more than this share diverge, which is half of what the verdict allows.
_MOST_DIVERGENT = 0.005
# Each halving discards the draws and makes the next ones dearer, so there are only so many.
_MOST_HALVINGS = 3
# A changed model is tried if the run seems to need more than this many budgets.
_REMEDY_BEYOND = 2
# A budget must buy this many steps, or the changed model, which is dearer, could not converge.
_REMEDY_STEPS = 1000
# A long run is thinned to this many numbers, so that its file stays small.
_KEPT_NUMBERS = 3.5e6
# It is never thinned to fewer draws a chain than this, which R-hat needs.
_FEWEST_KEPT = 400


@dataclass(frozen=True)
class Plan:
    """The estimators' shared settings for the length of a run.

    `warmup`, `draws` and `max_time` are numbers or "auto". `effort` multiplies the automatic
    budget, and `patience` is how many budgets a run may take while it is on course to converge.
    """

    chains: int
    warmup: Any
    draws: Any
    max_time: Any
    effort: float = 1.0
    patience: float = 1.0

    def __post_init__(self) -> None:
        check_count("chains", self.chains)
        if self.chains > MAX_CHAINS:
            raise ValueError(
                f"chains={self.chains} is past the limit of {MAX_CHAINS:,}. Use fewer."
            )
        check_count("warmup", self.warmup, "auto", least=0)
        check_count("draws", self.draws, "auto")
        check_positive("max_time", self.max_time, "auto")
        check_positive("effort", self.effort)

    @property
    def budget(self) -> float:
        """The nominal seconds that automatic lengths are planned for."""
        if self.max_time == "auto":
            return self.effort * AUTO_WORK
        return float(self.max_time)


@dataclass(frozen=True)
class _BatchStart:
    """Where a batch of chains begins a block."""

    rng: np.random.Generator
    state: State


def transition_statistics(run: Run) -> dict[str, np.ndarray]:
    """Return what is kept of each transition."""
    statistics = run.statistics
    tuning = run.tuning
    if tuning.leapfrogs:
        # A fixed trajectory is at the limit if it is as long as the longest that NUTS could take.
        at_limit = np.full(len(run.values), tuning.leapfrogs >= 2**tuning.max_depth - 1)
    else:
        at_limit = statistics["tree_depth"] >= tuning.max_depth
    return {
        "acceptance_rate": statistics["acceptance_rate"],
        "step_size": statistics["step_size"],
        "n_steps": statistics["n_steps"].astype(int),
        "tree_depth": statistics["tree_depth"].astype(int),
        "diverging": statistics["diverging"].astype(bool),
        "reached_max_treedepth": at_limit,
    }


def warm_up(runner: Runner, sampler: Sampler, plan: Plan, seed: int) -> Chains:
    """Start and tune the chains."""
    batches = _batches(sampler, plan.chains)
    steps = plan.warmup
    if steps == "auto":
        steps = sampler.auto_warmup(plan.budget / _step_work(sampler, plan))

    began = time.perf_counter()
    with runner.bar("Warming up", steps * plan.chains):
        task = partial(_warm_up_batch, sampler, seed, steps)
        warmed = runner.map(task, batches, steps * plan.chains)
    seconds = time.perf_counter() - began
    state = join([batch.state for batch in warmed], axis=0)

    goal = plan.draws
    if goal == "auto":
        affordable = plan.budget / 4 / _step_work(sampler, plan, state)
        goal = np.clip(affordable, _EARLIEST_FIRST_LOOK, _LATEST_FIRST_LOOK)
    record = Record(
        seed=seed,
        warmup=min(batch.steps for batch in warmed),
        goal=int(goal),
        work=sum(batch.work for batch in warmed),
        seconds=seconds,
        warmup_seconds=seconds,
        asked=plan.draws,
        may_change=plan.draws == "auto" and plan.warmup == "auto",
    )
    return Chains(record, state)


def reopen(record: Record, plan: Plan) -> None:
    """Set a finished run a further goal, with a fresh budget. An unfinished one keeps its own."""
    if not record.stopped and plan.draws == record.asked:
        return
    record.asked = plan.draws
    record.may_change = False
    record.allowance = 1.0
    if plan.draws == "auto":
        if record.stopped:
            record.goal = 2 * record.draws
    elif plan.draws > record.draws:
        record.goal = int(plan.draws)
    else:
        # The run already has that many draws, so it is being asked for that many more.
        record.goal = int(record.draws + plan.draws)
    if record.stopped:
        record.work = 0.0
        record.seconds = 0.0
        record.stopped = ""


def sample(
    runner: Runner,
    sampler: Sampler,
    plan: Plan,
    chains: Chains,
    look: Callable[[Chains], tuple[float, bool]],
    after_block: Callable[[Chains], None] | None = None,
) -> None:
    """Add draws to `chains` until the plan is met.

    `look` says by what factor the run seems too short; at 1 or less, an automatic run ends. It also
    says whether a changed model might mix better. `after_block` is called wherever an unfinished
    run could be saved.
    """
    record = chains.record
    while not record.stopped:
        label = "Sampling further" if record.draws else "Sampling"
        steps_to_goal = (record.goal - record.draws) * record.thinning * plan.chains
        with runner.bar(label, steps_to_goal):
            while _short_of_goal(record):
                _add_block(runner, sampler, plan, chains)
                if plan.draws == "auto":
                    record.stopped = _limit_reached(plan, chains)
                if after_block and _short_of_goal(record):
                    after_block(chains)

        may_earn_more_time = record.stopped == "max_time" and record.allowance < plan.patience
        if plan.draws != "auto":
            record.stopped = "draws"
        elif not record.stopped or may_earn_more_time:
            began = time.perf_counter()
            shortfall, has_remedy = look(chains)
            record.seconds += time.perf_counter() - began
            _review(sampler, plan, chains, shortfall, has_remedy)
            if after_block and record.draws and not record.stopped:
                after_block(chains)


def _short_of_goal(record: Record) -> bool:
    return record.draws < record.goal and not record.stopped


def _review(
    sampler: Sampler, plan: Plan, chains: Chains, shortfall: float, has_remedy: bool
) -> None:
    """End an automatic run, or set its next goal."""
    record = chains.record
    draws = chains.draws()
    budgets_per_draw = _step_work(sampler, plan, chains.state) * record.thinning / plan.budget
    budgets_needed = record.work / plan.budget + (shortfall - 1) * record.draws * budgets_per_draw

    is_far_short = shortfall > _STUCK_SHORTFALL
    may_halve = record.may_change and not record.stopped and record.halvings < _MOST_HALVINGS
    affords_remedy = budgets_per_draw / record.thinning * _REMEDY_STEPS <= 1
    may_remedy = record.may_change and has_remedy and affords_remedy

    if may_halve and not is_far_short and _diverges(draws):
        _halve_step_size(sampler, chains)
    elif shortfall <= 1:
        record.stopped = "verdict"
    elif may_remedy and budgets_needed > _REMEDY_BEYOND:
        record.stopped = "remedy"
    elif is_far_short and shortfall * record.draws > _draws_in_reach(plan, budgets_per_draw):
        if not record.stopped:
            record.stopped = "stuck"
    else:
        # The factor is generous because the aim is stricter than the verdict, and this is a guess.
        if budgets_needed < 2 * plan.patience:
            record.allowance = plan.patience
        record.stopped = _limit_reached(plan, chains)
        # The worst of many noisy readings overstates the shortfall, so look again halfway there.
        growth = min(max(math.sqrt(shortfall), _LEAST_GROWTH), _MOST_GROWTH)
        record.goal = 100 * math.ceil(record.draws * growth / 100)
        if record.may_change and not record.stopped:
            _thin(chains)


def _draws_in_reach(plan: Plan, budgets_per_draw: float) -> float:
    """Return the draws that a run could keep if it had two budgets more than it may ever have."""
    return min((2 + plan.patience) / budgets_per_draw, _MOST_DRAWS)


def _diverges(draws: Draws) -> bool:
    return "diverging" in draws and bool(draws["diverging"].mean() > _MOST_DIVERGENT)


def _halve_step_size(sampler: Sampler, chains: Chains) -> None:
    """Go on with half the step size, and without the draws that the divergences may have biased."""
    chains.state = sampler.with_step_size(chains.state, chains.state["step_size"] / 2)
    chains.blocks = []
    record = chains.record
    record.draws = 0
    record.halvings += 1
    record.goal = min(record.goal, _LATEST_FIRST_LOOK)


def _thin(chains: Chains) -> None:
    """Keep fewer of the draws, past and to come, if the goal would make too large a file."""
    record = chains.record
    draws = chains.draws()
    numbers_per_draw = sum(values[:, 0].size for values in draws.values())
    factor_needed = math.ceil(record.goal * numbers_per_draw / _KEPT_NUMBERS)
    factor = min(factor_needed, record.goal // _FEWEST_KEPT)
    if factor > 1:
        chains.blocks = [_thinned(draws, factor)]
        record.draws //= factor
        record.goal = math.ceil(record.goal / factor)
        record.thinning *= factor


def _thinned(draws: Draws, factor: int) -> Draws:
    """Return one draw in every `factor`, counted so that the last is kept."""
    n_draws = draws["n_steps"].shape[1]
    first = n_draws % factor + factor - 1
    kept = {name: values[:, first::factor].copy() for name, values in draws.items()}
    # A draw that is kept stands for the leapfrog steps of those that were dropped before it.
    return kept | {"n_steps": factor * kept["n_steps"]}


def _batches(sampler: Sampler, chains: int) -> list[range]:
    """Return the numbers of the chains in each batch."""
    size = sampler.batch_size(chains)
    return [range(first, min(first + size, chains)) for first in range(0, chains, size)]


def _step_work(sampler: Sampler, plan: Plan, state: State | None = None) -> float:
    """Return the predicted nominal seconds of one step of all the chains."""
    batches = _batches(sampler, plan.chains)
    return sum(sampler.step_work(len(batch), None, state) for batch in batches)


def _warm_up_batch(
    sampler: Sampler, seed: int, steps: int, runner: Runner, batch: range
) -> WarmedUp:
    first = batch[0]
    return sampler.for_chain(first).warm_up(runner, stream(seed, 0, first), len(batch), steps)


def _advance_batch(
    sampler: Sampler, steps: int, runner: Runner, start: _BatchStart
) -> tuple[State, Draws]:
    return sampler.advance(runner, start.rng, start.state, steps)


def _block_length(sampler: Sampler, plan: Plan, chains: Chains) -> int:
    """Return the number of draws that the next block adds to each chain."""
    record = chains.record
    work = _BLOCK_WORK
    if plan.draws == "auto":
        # The budget is checked only between blocks, so a small one needs small blocks.
        work = min(work, plan.budget / 5)
    steps = max(_FEWEST_BLOCK_STEPS, int(work / _step_work(sampler, plan, chains.state)))
    return min(record.goal - record.draws, math.ceil(steps / record.thinning))


def _add_block(runner: Runner, sampler: Sampler, plan: Plan, chains: Chains) -> None:
    """Advance every chain by one block, and count what that cost."""
    record = chains.record
    batches = _batches(sampler, plan.chains)
    n_draws = _block_length(sampler, plan, chains)
    steps = n_draws * record.thinning
    starts = []
    for batch in batches:
        # The warm-up has stream 0, and the blocks have those after it.
        rng = stream(record.seed, 1 + record.blocks, batch[0])
        state = {name: values[batch] for name, values in chains.state.items()}
        starts.append(_BatchStart(rng, state))

    began = time.perf_counter()
    results = runner.map(partial(_advance_batch, sampler, steps), starts, steps * plan.chains)
    seconds = time.perf_counter() - began

    chains.state = join([state for state, _ in results], axis=0)
    block = join([draws for _, draws in results], axis=0)
    chains.blocks.append(_thinned(block, record.thinning))
    for batch, (state, draws) in zip(batches, results, strict=True):
        leapfrogs = float(draws["n_steps"].mean())
        record.work += steps * sampler.step_work(len(batch), leapfrogs, state)
    record.draws += n_draws
    record.blocks += 1
    record.seconds += seconds
    record.sampling_seconds += seconds


def _limit_reached(plan: Plan, chains: Chains) -> str:
    """Return the reason for which an automatic run must stop, or "" if it may go on."""
    record = chains.record
    spent = record.work if plan.max_time == "auto" else record.seconds
    if spent >= record.allowance * plan.budget:
        return "max_time"
    n_bytes = sum(values.nbytes for block in chains.blocks for values in block.values())
    if record.draws >= _MOST_DRAWS or n_bytes >= _MOST_BYTES:
        return "size"
    return ""
