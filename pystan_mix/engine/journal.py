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

# This limit spares the disk. A resumed run repeats the launches that came after it was reached.
_MOST_BYTES = 1e9
# Each file begins with a CRC-32 of its reply, which shows whether it was written whole.
_CHECKSUM_BYTES = 4


class Journal:
    """A hidden folder beside a checkpoint, with a file for each reply."""

    def __init__(self, checkpoint: str | os.PathLike[str]) -> None:
        path = Path(checkpoint).resolve()
        self.folder = path.with_name(f".{path.name}.launches")
        # These two count from the last checkpoint.
        self._bytes = 0
        self._passed: list[Path] = []

    def entry(self, executable: Path, request: bytes) -> Path:
        """Return the file in which a launch's reply belongs, and note that the run has got here."""
        key = hashlib.sha256(bytes(executable))
        key.update(request)
        entry = self.folder / key.hexdigest()
        self._passed.append(entry)
        return entry

    def replay(self, entry: Path) -> bytearray | None:
        """Return the reply, if it was kept whole."""
        try:
            contents = entry.read_bytes()
        except OSError:
            return None
        checksum = contents[:_CHECKSUM_BYTES]
        reply = bytearray(contents[_CHECKSUM_BYTES:])
        if reply and checksum == _checksum(reply):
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
        self._passed = []
        self._bytes = 0

    def clear(self) -> None:
        """Remove the journal."""
        shutil.rmtree(self.folder, ignore_errors=True)


def _checksum(reply: bytearray) -> bytes:
    return zlib.crc32(reply).to_bytes(_CHECKSUM_BYTES)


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
