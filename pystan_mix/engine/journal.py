"""The launches of CmdStan that a run has made since its last checkpoint.

A launch is a function of its command and its files, and a run draws both from its seed. So a run
that starts again from the checkpoint asks for the same launches, and finds their output here. That
resumes any sampler at any stage, warm-up included, and a different run merely finds nothing.
"""

import hashlib
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

_MOST_BYTES = 1e9  # spares the disk: a resumed run repeats the launches past this


class Journal:
    """A hidden folder beside a checkpoint, with a zip archive for each launch."""

    def __init__(self, checkpoint: str | os.PathLike[str]) -> None:
        path = Path(checkpoint).resolve()
        self.folder, self._bytes = path.with_name(f".{path.name}.launches"), 0
        self._passed: list[Path] = []

    def entry(self, command: Sequence[str | Path], folder: Path) -> Path:
        """Return where the output of this command belongs, given the files in `folder`."""
        key = hashlib.sha256(repr([*map(str, command)]).encode())
        for path in sorted(folder.iterdir()):
            key.update(path.name.encode() + b"\0" + path.read_bytes() + b"\0")
        self._passed.append(entry := self.folder / key.hexdigest())
        return entry

    def replay(self, entry: Path, folder: Path) -> bool:
        """Put a launch's output in `folder`, if it was kept and passes its checksums."""
        try:
            with zipfile.ZipFile(entry) as archive:
                archive.extractall(folder)
        except (OSError, zipfile.BadZipFile):
            return False
        return True

    def record(self, entry: Path, outputs: list[Path]) -> None:
        """Keep a launch's output. If there is no room, the run goes on without."""
        self._bytes += sum(path.stat().st_size for path in outputs)
        if self._bytes > _MOST_BYTES:
            return
        draft = entry.with_name(uuid.uuid4().hex)
        with suppress(OSError):
            self.folder.mkdir(exist_ok=True)
            with zipfile.ZipFile(draft, "w") as archive:
                for path in outputs:
                    archive.write(path, path.name)
            draft.replace(entry)

    def forget_passed(self) -> None:
        """Forget the launches that a checkpoint now holds. Later ones may be still to replay."""
        for entry in self._passed:
            entry.unlink(missing_ok=True)
        self._passed, self._bytes = [], 0

    def clear(self) -> None:
        """Remove the journal."""
        shutil.rmtree(self.folder, ignore_errors=True)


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
