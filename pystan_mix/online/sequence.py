"""What the two ways of computing the posteriors p_0, ..., p_N have in common."""

from typing import NamedTuple, Protocol

import numpy as np

from pystan_mix.engine.runner import Runner
from pystan_mix.online.cloud import Cloud
from pystan_mix.online.forecasts import Forecast

# Named arrays whose first axis is the value of V: all that a sequence needs to go on.
State = dict[str, np.ndarray]


class Advanced(NamedTuple):
    """The state after some rows, and their record, whose arrays are (row, variation, group)."""

    state: State
    forecasts: Forecast
    log_evidence: np.ndarray  # each group's own, after each row


class PosteriorSequence(Protocol):
    """It is `Smc`, which has particles, or `Enumeration`, which lists every network."""

    def start(self) -> State:
        """Return the state of the prior."""

    def advance(self, runner: Runner, state: State, first: int, last: int) -> Advanced:
        """Forecast and then take in each row from `first` up to, but not including, `last`."""

    def cloud(
        self, state: State, variation_shares: np.ndarray, average: str, most: int | None = None
    ) -> Cloud:
        """Return the "last" posterior, or the "cesaro" average of them all.

        `variation_shares` has the probability of each V after each row. Particles are thinned to
        `most`, and an enumeration is always whole.
        """
