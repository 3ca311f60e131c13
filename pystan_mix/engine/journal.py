"""The launches of CmdStan that a run has made since its last checkpoint.

A launch is a function of its program and its request, which a run draws from its seed. So a run
that starts again from the checkpoint asks for the same launches, and finds their replies here. That
resumes any sampler at any stage, warm-up included, and a different run merely finds nothing.
"""

import hashlib
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

_MOST_BYTES = 1e9  # spares the disk: a resumed run repeats the launches past this


class Journal:
    """A hidden folder beside a checkpoint, with a file for each reply."""

    def __init__(self, checkpoint: str | os.PathLike[str]) -> None:
        path = Path(checkpoint).resolve()
        self.folder, self._bytes = path.with_name(f".{path.name}.launches"), 0
        self._passed: list[Path] = []

    def entry(self, executable: Path, request: bytes) -> Path:
        """Return where the reply belongs."""
        key = hashlib.sha256(bytes(executable))
        key.update(request)
        self._passed.append(entry := self.folder / key.hexdigest())
        return entry

    def replay(self, entry: Path) -> bytearray | None:
        """Return the reply, if it was kept whole."""
        with suppress(OSError):
            kept = entry.read_bytes()
            if len(kept) > 4 and kept[:4] == _checksum(reply := bytearray(kept[4:])):
                return reply
        return None

    def record(self, entry: Path, reply: bytearray) -> None:
        """Keep a reply. If there is no room, the run goes on without."""
        self._bytes += len(reply)
        if self._bytes <= _MOST_BYTES:
            with suppress(OSError):
                self.folder.mkdir(exist_ok=True)
                entry.write_bytes(_checksum(reply) + reply)

    def forget_passed(self) -> None:
        """Forget the launches that a checkpoint now holds. Later ones may be still to replay."""
        for entry in self._passed:
            entry.unlink(missing_ok=True)
        self._passed, self._bytes = [], 0

    def clear(self) -> None:
        """Remove the journal."""
        shutil.rmtree(self.folder, ignore_errors=True)


def _checksum(reply: bytearray) -> bytes:
    return zlib.crc32(reply).to_bytes(4)


current_journal: ContextVar[Journal | None] = ContextVar("journal", default=None)


@contextmanager
def journal_beside(checkpoint: str | os.PathLike[str] | None) -> Iterator[None]:
    """Have the runners made in this context keep a journal."""
    if checkpoint is None:
        yield
        return
    token = current_journal.set(Journal(checkpoint))
    try:
        yield
    finally:
        current_journal.reset(token)
