"""One CmdStan process that stays alive, and answers one request at a time."""

import os
import signal
import struct
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pystan_mix.engine.errors import StanError

_HEADER = struct.Struct("=QQ")  # the rows in a part of the reply, and its numbers


class Resident:
    """It ends by itself when its pipes close, so it does not outlive a Python that is killed."""

    def __init__(self, executable: Path) -> None:
        self._name = executable.name
        self._console = tempfile.TemporaryFile()  # noqa: SIM115
        self._process: Any = subprocess.Popen(
            [executable],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._console,
            env=os.environ | {"PYSTAN_MIX_RESIDENT": "1"},
            process_group=0,  # Ctrl-C is for Python to handle
        )

    def ask(self, request: bytes, on_rows: Callable[[int], None] | None) -> bytearray:
        """Return the reply, or raise StanError with the program's reason."""
        with suppress(BrokenPipeError):
            self._process.stdin.write(request)
            self._process.stdin.flush()
        reply = bytearray()
        while True:
            rows, numbers = _HEADER.unpack(self._read(_HEADER.size))
            if not numbers:
                return reply
            reply += self._read(8 * numbers)
            if on_rows:
                on_rows(rows)

    def kill(self) -> None:
        """End the process. Any thread may."""
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        """End it, and free its files. No thread may be asking."""
        self.kill()
        with suppress(BrokenPipeError), self._console, self._process.stdout:
            self._process.stdin.close()

    def _read(self, size: int) -> bytes:
        if len(found := self._process.stdout.read(size)) == size:
            return found
        if (status := self._process.wait()) < 0:
            hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
            how = f"was ended by {signal.Signals(-status).name}{hint}"
        else:
            how = (
                f"failed with status {status}" if status else "stopped before its output was whole"
            )
        self._console.seek(0)
        lines = self._console.read().decode(errors="replace").splitlines()
        reason = "\n".join([*dict.fromkeys(filter(None, map(str.strip, lines)))][-8:])
        raise StanError(f"CmdStan {how} while running {self._name}.stan.\n{reason}".rstrip())
