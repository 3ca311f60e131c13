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

# A reply comes in parts. Each begins with how many rows and how many numbers it holds.
_HEADER = struct.Struct("=QQ")
# The numbers are doubles.
_BYTES_PER_NUMBER = 8
# An error quotes this many of the program's last lines, since it gives its reason as it ends.
_QUOTED_LINES = 8


class Resident:
    """A running Stan program.

    It ends by itself when its pipes close, so it does not outlive a Python that is killed.
    """

    def __init__(self, executable: Path) -> None:
        self._name = executable.name
        self._console = tempfile.TemporaryFile()  # noqa: SIM115
        self._process: Any = subprocess.Popen(
            [executable],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._console,
            env=os.environ | {"PYSTAN_MIX_RESIDENT": "1"},
            process_group=0,  # Ctrl-C is for Python to handle.
        )

    def ask(self, request: bytes, on_rows: Callable[[int], None] | None) -> bytearray:
        """Return the reply, or raise StanError with the program's reason.

        As each part of the reply arrives, `on_rows` is told how many rows it holds.
        """
        # If the program has died, the read below says why.
        with suppress(BrokenPipeError):
            self._process.stdin.write(request)
            self._process.stdin.flush()
        reply = bytearray()
        while True:
            n_rows, n_numbers = _HEADER.unpack(self._read(_HEADER.size))
            if n_numbers == 0:  # An empty part ends the reply.
                return reply
            reply += self._read(_BYTES_PER_NUMBER * n_numbers)
            if on_rows:
                on_rows(n_rows)

    def kill(self) -> None:
        """End the process. Any thread may call this."""
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        """End the process, and free its files. No thread may be waiting in `ask`."""
        self.kill()
        with suppress(BrokenPipeError), self._console, self._process.stdout:
            self._process.stdin.close()

    def _read(self, size: int) -> bytes:
        """Return exactly `size` bytes of the reply. Fewer can come only if the program ended."""
        received = self._process.stdout.read(size)
        if len(received) == size:
            return received
        ending = _describe_exit(self._process.wait())
        message = f"CmdStan {ending} while running {self._name}.stan.\n{self._last_output()}"
        raise StanError(message.rstrip())

    def _last_output(self) -> str:
        """Return the last lines that the program wrote to stderr, without blanks or repeats."""
        self._console.seek(0)
        text = self._console.read().decode(errors="replace")
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        distinct_lines = list(dict.fromkeys(lines))
        return "\n".join(distinct_lines[-_QUOTED_LINES:])


def _describe_exit(status: int) -> str:
    """Say how a process ended. A negative status is the number of the signal that ended it."""
    if status == 0:
        return "stopped before its output was whole"
    if status > 0:
        return f"failed with status {status}"
    ending = f"was ended by {signal.Signals(-status).name}"
    if status == -signal.SIGKILL:
        ending += ", perhaps for lack of memory"
    return ending
