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
        fingerprint = cls()
        list(fingerprint.watch([(X, y)]))
        return str(fingerprint)

    def watch(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Pass the blocks on, and take each in."""
        for X, y in blocks:
            self._names = [*X.columns, y.name]
            hashes = pd.util.hash_pandas_object(X.assign(**{str(y.name): y}))
            self._rows.update(hashes.to_numpy().tobytes())
            yield X, y

    def __str__(self) -> str:
        return hashlib.sha256(json.dumps(self._names).encode() + self._rows.digest()).hexdigest()
