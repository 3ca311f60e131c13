"""A fit's parameters by name, and the groups of a DataTree that hold draws."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr


@dataclass(frozen=True, eq=False)
class ParameterDraws:
    """Arrays of shape (chain, draw, ...), on the model's scale. Those not `learned` are fixed."""

    values: Mapping[str, np.ndarray]
    learned: Collection[str]

    @classmethod
    def from_tree(cls, tree: xr.DataTree, otherwise: Mapping[str, float]) -> Self:
        """Return the "posterior" group, and the given value for each name that it lacks."""
        drawn = arrays(tree, "posterior")
        sizes = tree["posterior"].sizes
        fixed = {
            name: np.full((sizes["chain"], sizes["draw"]), float(value))
            for name, value in otherwise.items()
            if name not in drawn
        }
        return cls(fixed | drawn, tuple(drawn))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[name]

    @property
    def shape(self) -> tuple[int, ...]:
        """(chain, draw)."""
        return next(iter(self.values.values())).shape[:2]

    def at_most(self, count: int) -> Self:
        """Return the draws thinned to about so many, over all the chains."""
        chains, draws = self.shape
        return self.thinned(-(-chains * draws // count))

    def thinned(self, every: int) -> Self:
        """Return every `every`-th draw of each chain."""
        thinned = {name: draws[:, ::every] for name, draws in self.values.items()}
        return type(self)(thinned, self.learned)

    def stacked(self, names: Collection[str]) -> np.ndarray:
        """Return some scalars side by side, as (chain, draw, name)."""
        stacked = np.empty((*self.shape, len(names)))
        for place, name in enumerate(names):
            stacked[..., place] = self[name]
        return stacked

    def pooled(self, name: str) -> np.ndarray:
        """Return one parameter's draws with the chains joined."""
        chains, draws, *shape = self[name].shape
        return self[name].reshape(chains * draws, *shape)


def arrays(tree: xr.DataTree, group: str) -> dict[str, np.ndarray]:
    """Return the variables of one group."""
    return {str(name): part.to_numpy() for name, part in tree[group].items()}


def draws_dataset(variables: Mapping[str, tuple[tuple[str, ...], np.ndarray]]) -> xr.Dataset:
    """Label arrays of shape (chain, draw, *dims) as ArviZ expects."""
    n_chains, n_draws = next(iter(variables.values()))[1].shape[:2]
    return xr.Dataset(
        {name: (("chain", "draw", *dims), values) for name, (dims, values) in variables.items()},
        {"chain": np.arange(n_chains), "draw": np.arange(n_draws)},
    )


def state_dataset(state: Mapping[str, np.ndarray], first: str) -> xr.Dataset:
    """Label a sampler's arrays, which share only their `first` axis."""
    return xr.Dataset(
        {
            name: ((first, *(f"{name}_{axis}" for axis in range(1, part.ndim))), part)
            for name, part in state.items()
        }
    )
