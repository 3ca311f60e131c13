"""Trees as plain arrays, so that they are saved without a pickle and predict without a library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

_PATHS = 30_000  # pairs of a row and a tree that are followed at once, within the cache
_LEVELS = 5  # that they descend, before those which have reached a leaf are set aside


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A sum of trees. Each array but `roots` has an entry for every node."""

    roots: np.ndarray
    inputs: np.ndarray  # the one on which a node splits
    thresholds: np.ndarray  # a row goes to the second child if its input is above this
    children: np.ndarray  # (node, 2). A leaf is both of its own children
    values: np.ndarray  # (node, output), which count only at the leaves

    @classmethod
    def of_tree(
        cls, inputs: np.ndarray, thresholds: np.ndarray, children: np.ndarray, values: np.ndarray
    ) -> Self:
        """Take one tree whose root comes first, and whose leaves have negative children."""
        is_leaf = children[:, 0] < 0
        own = np.arange(len(children))[:, None]
        return cls(
            np.zeros(1, np.int32),
            np.where(is_leaf, 0, inputs).astype(np.int32),
            thresholds,
            np.where(is_leaf[:, None], own, children).astype(np.int32),
            values,
        )

    @classmethod
    def sum_of(cls, trees: Sequence["Ensemble"]) -> Self:
        """Return the sum of single trees."""
        sizes = [len(tree.inputs) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        return cls(
            roots,
            np.concatenate([tree.inputs for tree in trees]),
            np.concatenate([tree.thresholds for tree in trees]),
            np.concatenate([tree.children for tree in trees]) + roots.repeat(sizes)[:, None],
            np.concatenate([tree.values for tree in trees]),
        )

    def dataset(self) -> xr.Dataset:
        """Return it as a group of a DataTree, whose variables are its fields."""
        return xr.Dataset(
            {
                "roots": ("tree", self.roots),
                "inputs": ("node", self.inputs),
                "thresholds": ("node", self.thresholds),
                "children": (("node", "side"), self.children),
                "values": (("node", "output"), self.values),
            }
        )

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return the sum at each row, (row, output)."""
        sums = np.zeros((len(x), self.values.shape[1]))
        step = max(_PATHS // len(self.roots), 1)
        for first in range(0, len(x), step):
            leaves = self._leaves(x[first : first + step])
            sums[first : first + step] = self.values.take(leaves, axis=0).sum(axis=1)
        return sums

    def _leaves(self, x: np.ndarray) -> np.ndarray:
        """Return the leaf that each row reaches in each tree, (row, tree)."""
        cells = x.ravel()
        children = self.children.ravel()
        leaves = np.tile(self.roots, len(x))
        going = np.arange(len(leaves))
        row_starts = going // len(self.roots) * x.shape[1]
        while len(going):
            nodes = leaves.take(going)
            for _ in range(_LEVELS):
                seen = cells.take(row_starts + self.inputs.take(nodes))
                nodes = children.take(2 * nodes + (seen > self.thresholds.take(nodes)))
            leaves[going] = nodes
            unfinished = np.flatnonzero(children.take(2 * nodes) != nodes)
            going = going.take(unfinished)
            row_starts = row_starts.take(unfinished)
        return leaves.reshape(len(x), -1)
