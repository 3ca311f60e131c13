"""Run any sampler's chains in blocks, so that a run can extend itself, be saved and go on.

Work is counted in nominal seconds: the time on one core, by a sampler's fixed formula. Block sizes
and seeds follow from it alone, so the draws depend on neither the clock nor the number of cores.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from pystan_mix.engine.runner import Runner
from pystan_mix.engine.stan import Run
from pystan_mix.settings import check_count, check_positive, stream

# Named arrays whose first axis is the chain. A `State` is all that a run needs to go on. In
# `Draws` the second axis is the draw, and "n_steps" counts its leapfrog steps.
State = dict[str, np.ndarray]
Draws = dict[str, np.ndarray]

AUTO_WORK = 110.0  # about a minute on two cores
MAX_CHAINS = 1000  # each is a process
_BLOCK_WORK = 10.0  # between checkpoints and looks at the budget
_FIRST_CHECK = (100, 500)  # draws: a quarter of the budget, within these bounds
# An automatic run keeps at most this many draws per chain, and this many bytes.
_MOST_DRAWS = 20_000
_MOST_BYTES = 200e6
# A run is plainly stuck if it looks this many times too short, and the length that it needs is far
# out of reach. 30 times is an R-hat of 1.2, or an ESS of 20.
_STUCK_SHORTFALL = 30
_MOST_DIVERGENT, _MOST_HALVINGS = 0.005, 3  # half of what the verdict allows
_REMEDY_BEYOND = 2  # budgets that a run seems to need, past which a changed model is tried
_REMEDY_STEPS = 1000  # that a budget must buy, or a dearer model could not converge either
# A long run is thinned to so many numbers, but never to fewer draws a chain than R-hat needs.
_KEPT_NUMBERS, _FEWEST_KEPT = 3.5e6, 400


class WarmedUp(NamedTuple):
    """A batch of tuned chains. A warm-up may take fewer steps than it was allowed."""

    state: State
    steps: int
    work: float


class Sampler(Protocol):
    """Moves a batch of chains that share their CmdStan launches."""

    def auto_warmup(self, affordable: float) -> int:
        """Return what `warmup="auto"` means if the whole budget should buy so many steps."""
        return int(np.clip(affordable / 4, 100, 300))

    def batch_size(self, chains: int) -> int:
        """Return how many chains go in a batch. It must not depend on the number of cores."""
        return 1

    def step_work(
        self, batch_size: int, leapfrogs: float | None = None, state: State | None = None
    ) -> float:
        """Return the nominal seconds of one step of a batch; by default, a prediction."""

    def warm_up(
        self, runner: Runner, rng: np.random.Generator, chains: int, steps: int
    ) -> WarmedUp:
        """Start chains far apart, and tune them."""

    def advance(
        self, runner: Runner, rng: np.random.Generator, state: State, steps: int
    ) -> tuple[State, Draws]:
        """Take `steps` steps with the tuning frozen."""

    def with_step_size(self, state: State, step_size: np.ndarray) -> State:
        """Return the state with each chain's step size changed, and its trajectories to match."""
        return state | {"step_size": step_size}


@dataclass(frozen=True)
class Plan:
    """The estimators' shared settings for the length of a run."""

    chains: int
    warmup: Any
    draws: Any
    max_time: Any
    effort: float = 1.0
    patience: float = 1.0  # the budgets that a run may take while it is on course to converge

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
        return self.effort * AUTO_WORK if self.max_time == "auto" else float(self.max_time)


@dataclass
class Record:
    """How far a run has come, in numbers that JSON can hold."""

    seed: int
    warmup: int
    goal: int  # the length at which the run ends, or next looks at its verdict
    draws: int = 0
    blocks: int = 0
    work: float = 0.0  # this and `seconds` count against the budget, which an extension renews
    seconds: float = 0.0
    warmup_seconds: float = 0.0
    sampling_seconds: float = 0.0
    # Why: "draws", "verdict", "stuck", "max_time" or "size". Empty while unfinished.
    # "remedy" asks the caller to start again with its changed model, and is never saved.
    stopped: str = ""
    asked: int | str | None = None  # the `draws` setting that led to the goal
    may_change: bool = False  # an automatic run may discard draws, until it is first extended
    halvings: int = 0  # of the step size, each of which discarded the draws before it
    thinning: int = 1  # the sampler's steps to each draw that is kept
    allowance: float = 1.0  # in budgets


@dataclass
class Chains:
    """A run in progress."""

    record: Record
    state: State
    blocks: list[Draws] = field(default_factory=list)

    def draws(self) -> Draws:
        """Return all the draws so far."""
        if len(self.blocks) > 1:
            self.blocks = [join(self.blocks, axis=1)]
        return self.blocks[0]


def join(parts: Sequence[dict[str, np.ndarray]], axis: int) -> dict[str, np.ndarray]:
    """Concatenate states or draws: chains along axis 0, draws along axis 1."""
    return {name: np.concatenate([part[name] for part in parts], axis) for name in parts[0]}


def transition_statistics(run: Run) -> dict[str, np.ndarray]:
    """Return what is kept of each transition."""
    statistics, tuning = run.statistics, run.tuning
    return {
        "acceptance_rate": statistics["acceptance_rate"],
        "step_size": statistics["step_size"],
        "n_steps": statistics["n_steps"].astype(int),
        "tree_depth": statistics["tree_depth"].astype(int),
        "diverging": statistics["diverging"].astype(bool),
        "reached_max_treedepth": (
            np.full(len(run.values), tuning.leapfrogs >= 2**tuning.max_depth - 1)
            if tuning.leapfrogs
            else statistics["tree_depth"] >= tuning.max_depth
        ),
    }


def warm_up(runner: Runner, sampler: Sampler, plan: Plan, seed: int) -> Chains:
    """Start and tune the chains."""
    batches = _batches(sampler, plan.chains)
    steps = plan.warmup
    if steps == "auto":
        steps = sampler.auto_warmup(plan.budget / _step_work(sampler, plan))
    began = time.perf_counter()
    with runner.bar("Warming up", steps * plan.chains):
        jobs = [(stream(seed, 0, batch[0]), len(batch), steps) for batch in batches]
        warmed = runner.map(partial(_call, sampler.warm_up), jobs, steps * plan.chains)
    seconds = time.perf_counter() - began
    state = join([each.state for each in warmed], axis=0)
    steps, work = min(each.steps for each in warmed), sum(each.work for each in warmed)
    goal = plan.draws
    if goal == "auto":
        goal = np.clip(plan.budget / 4 / _step_work(sampler, plan, state), *_FIRST_CHECK)
    record = Record(seed, steps, int(goal), work=work, seconds=seconds, warmup_seconds=seconds)
    record.asked, record.may_change = plan.draws, plan.draws == plan.warmup == "auto"
    return Chains(record, state)


def reopen(record: Record, plan: Plan) -> None:
    """Set a finished run a further goal, with a fresh budget. An unfinished one keeps its own."""
    if not record.stopped and plan.draws == record.asked:
        return
    record.asked, record.may_change, record.allowance = plan.draws, False, 1.0
    if plan.draws != "auto":
        lacking = plan.draws > record.draws
        record.goal = int(plan.draws if lacking else record.draws + plan.draws)
    elif record.stopped:
        record.goal = 2 * record.draws
    if record.stopped:
        record.work, record.seconds, record.stopped = 0.0, 0.0, ""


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
    says whether a changed model might mix better.
    """
    record = chains.record
    while not record.stopped:
        label = "Sampling further" if record.draws else "Sampling"
        with runner.bar(label, (record.goal - record.draws) * record.thinning * plan.chains):
            while record.draws < record.goal and not record.stopped:
                _add_block(runner, sampler, plan, chains)
                if plan.draws == "auto":
                    record.stopped = _exhausted(plan, chains)
                if after_block and record.draws < record.goal and not record.stopped:
                    after_block(chains)
        if plan.draws != "auto":
            record.stopped = "draws"
        elif not record.stopped or (
            record.stopped == "max_time" and record.allowance < plan.patience
        ):
            began = time.perf_counter()
            found = look(chains)
            record.seconds += time.perf_counter() - began
            _review(sampler, plan, chains, *found)
            if after_block and record.draws and not record.stopped:
                after_block(chains)


def _review(
    sampler: Sampler, plan: Plan, chains: Chains, shortfall: float, has_remedy: bool
) -> None:
    """End an automatic run, or set its next goal."""
    record, draws = chains.record, chains.draws()
    each = _step_work(sampler, plan, chains.state) * record.thinning / plan.budget
    needed = record.work / plan.budget + (shortfall - 1) * record.draws * each  # in budgets
    far, cheap = shortfall > _STUCK_SHORTFALL, each / record.thinning * _REMEDY_STEPS <= 1
    early = record.may_change and not record.stopped
    if early and not far and record.halvings < _MOST_HALVINGS and _diverges(draws):
        chains.state = sampler.with_step_size(chains.state, chains.state["step_size"] / 2)
        chains.blocks, record.draws, record.halvings = [], 0, record.halvings + 1
        record.goal = min(record.goal, _FIRST_CHECK[1])
    elif shortfall <= 1:
        record.stopped = "verdict"
    elif record.may_change and has_remedy and needed > _REMEDY_BEYOND and cheap:
        record.stopped = "remedy"
    elif far and shortfall * record.draws > min((2 + plan.patience) / each, _MOST_DRAWS):
        record.stopped = record.stopped or "stuck"
    else:
        if needed < 2 * plan.patience:  # the aim is stricter than the verdict, and this is a guess
            record.allowance = plan.patience
        record.stopped = _exhausted(plan, chains)
        record.goal = 100 * math.ceil(record.draws * min(max(shortfall, 1.3), 3) / 100)
        if record.may_change and not record.stopped:
            _thin(chains)


def _diverges(draws: Draws) -> bool:
    return "diverging" in draws and bool(draws["diverging"].mean() > _MOST_DIVERGENT)


def _thin(chains: Chains) -> None:
    """Keep fewer of the draws, past and to come, if the goal would make too large a file."""
    record, draws = chains.record, chains.draws()
    numbers = record.goal * sum(values[:, 0].size for values in draws.values())
    every = min(math.ceil(numbers / _KEPT_NUMBERS), record.goal // _FEWEST_KEPT)
    if every > 1:
        chains.blocks = [_every(draws, every)]
        record.draws, record.goal = record.draws // every, -(-record.goal // every)
        record.thinning *= every


def _every(draws: Draws, every: int) -> Draws:
    first = draws["n_steps"].shape[1] % every + every - 1  # so that the last is kept
    kept = {name: values[:, first::every].copy() for name, values in draws.items()}
    return kept | {"n_steps": every * kept["n_steps"]}


def _batches(sampler: Sampler, chains: int) -> list[range]:
    size = sampler.batch_size(chains)
    return [range(first, min(first + size, chains)) for first in range(0, chains, size)]


def _step_work(sampler: Sampler, plan: Plan, state: State | None = None) -> float:
    """Return the predicted nominal seconds of one step of all the chains."""
    return sum(
        sampler.step_work(len(batch), None, state) for batch in _batches(sampler, plan.chains)
    )


def _call(method: Callable[..., Any], runner: Runner, arguments: tuple[Any, ...]) -> Any:
    return method(runner, *arguments)


def _add_block(runner: Runner, sampler: Sampler, plan: Plan, chains: Chains) -> None:
    record, batches = chains.record, _batches(sampler, plan.chains)
    step_work = _step_work(sampler, plan, chains.state)
    affordable = min(_BLOCK_WORK, plan.budget / 5 if plan.draws == "auto" else math.inf)
    count = -(-max(10, int(affordable / step_work)) // record.thinning)
    count = min(record.goal - record.draws, count)
    steps = count * record.thinning
    jobs = [
        (
            stream(record.seed, 1 + record.blocks, batch[0]),
            {name: values[batch] for name, values in chains.state.items()},
            steps,
        )
        for batch in batches
    ]
    began = time.perf_counter()
    results = runner.map(partial(_call, sampler.advance), jobs, steps * plan.chains)
    seconds = time.perf_counter() - began
    chains.state = join([state for state, _ in results], axis=0)
    chains.blocks.append(_every(join([draws for _, draws in results], axis=0), record.thinning))
    for batch, (state, draws) in zip(batches, results, strict=True):
        record.work += steps * sampler.step_work(len(batch), float(draws["n_steps"].mean()), state)
    record.draws += count
    record.blocks += 1
    record.seconds += seconds
    record.sampling_seconds += seconds


def _exhausted(plan: Plan, chains: Chains) -> str:
    record = chains.record
    spent = record.work if plan.max_time == "auto" else record.seconds
    if spent >= record.allowance * plan.budget:
        return "max_time"
    held = sum(values.nbytes for block in chains.blocks for values in block.values())
    return "size" if record.draws >= _MOST_DRAWS or held >= _MOST_BYTES else ""
