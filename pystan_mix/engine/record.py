"""A run of chains in progress: its state, its draws, and the record of how far it has come."""

from dataclasses import dataclass, field

from pystan_mix.engine.sampler import Draws, State, join


@dataclass
class Record:
    """How far a run has come, in numbers that JSON can hold.

    Attributes:
        seed: The seed from which the random streams of the warm-up and of each block derive.
        warmup: The number of warm-up steps that each chain took.
        goal: The number of draws at which the run ends, or next looks at its verdict.
        draws: The number of draws that each chain has kept.
        blocks: The number of blocks that have been run, which picks the next one's random stream.
        work: The nominal seconds that count against the budget. An extension renews the budget.
        seconds: The same by the clock, which counts instead when `max_time` is a number.
        warmup_seconds: The time that the warm-up took, by the clock.
        sampling_seconds: The time that all of the blocks took, by the clock.
        stopped: Why the run ended: "draws", "verdict", "stuck", "max_time" or "size". It is empty
            while the run is unfinished. "remedy" asks the caller to start again with its changed
            model, and is never saved.
        asked: The `draws` setting that led to the goal.
        may_change: Whether the run may discard draws, as an automatic one may until it is first
            extended.
        halvings: How often the step size was halved. Each time, the earlier draws were discarded.
        thinning: The number of the sampler's steps to each draw that is kept.
        allowance: The number of budgets that the run may spend.
    """

    seed: int
    warmup: int
    goal: int
    draws: int = 0
    blocks: int = 0
    work: float = 0.0
    seconds: float = 0.0
    warmup_seconds: float = 0.0
    sampling_seconds: float = 0.0
    stopped: str = ""
    asked: int | str | None = None
    may_change: bool = False
    halvings: int = 0
    thinning: int = 1
    allowance: float = 1.0


@dataclass
class Chains:
    """A run in progress."""

    record: Record
    state: State
    blocks: list[Draws] = field(default_factory=list)

    def draws(self) -> Draws:
        """Return all the draws so far. The blocks stay joined, so that asking again is free."""
        if len(self.blocks) > 1:
            self.blocks = [join(self.blocks, axis=1)]
        return self.blocks[0]
