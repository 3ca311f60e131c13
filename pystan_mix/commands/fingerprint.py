"""Recognise a table again, so that `--resume` never mixes two."""

import hashlib
import json
from collections.abc import Iterable, Iterator

import pandas as pd

Block = tuple[pd.DataFrame, pd.Series]


class Fingerprint:
    """A hash of the inputs and the target as they were read, however they are cut into blocks."""

    def __init__(self) -> None:
        self._rows = hashlib.sha256()
        self._names: list[object] = []

    @classmethod
    def of(cls, X: pd.DataFrame, y: pd.Series) -> str:
        """Return the fingerprint of a table that was read whole."""
        fingerprint = cls()
        fingerprint.add(X, y)
        return str(fingerprint)

    def watch(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Pass the blocks on, adding each to the fingerprint as it goes by."""
        for X, y in blocks:
            self.add(X, y)
            yield X, y

    def add(self, X: pd.DataFrame, y: pd.Series) -> None:
        """Take in the next block of rows."""
        self._names = [*X.columns, y.name]
        table = X.assign(**{str(y.name): y})
        # Each row is hashed alone, so the cuts between blocks leave no trace.
        row_hashes = pd.util.hash_pandas_object(table)
        self._rows.update(row_hashes.to_numpy().tobytes())

    def __str__(self) -> str:
        names = json.dumps(self._names).encode()
        return hashlib.sha256(names + self._rows.digest()).hexdigest()
