"""A job's temporary folder and process group, which do not outlive it however it ends."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

_PREFIX, _LOCK = "pystan-mix-", "in-use.lock"
# Its input closes when we stop, even by SIGKILL. It then ends its group and removes the folder.
_WATCHDOG = 'trap "" TERM; read -r line; kill 0; rm -rf -- "$0"'


class Scratch:
    """Processes that are started in `group` end with this one, and `folder` then goes too."""

    def __init__(self) -> None:
        _remove_abandoned(Path(tempfile.gettempdir()))
        # Under another name until it is locked, so that no other job takes it for abandoned.
        draft = Path(tempfile.mkdtemp(prefix=f".{_PREFIX}"))
        self._lock = FileLock(draft / _LOCK, thread_local=False)
        self._lock.acquire()
        self.folder = draft.rename(draft.with_name(draft.name[1:]))
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.group = self._watchdog.pid

    def close(self) -> None:
        with self._watchdog:
            self._watchdog.kill()
        shutil.rmtree(self.folder, ignore_errors=True)
        self._lock.release()


@cache
def _remove_abandoned(temporary: Path) -> None:
    """Remove the folders of jobs that were killed together with their watchdogs."""
    for lock in temporary.glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(OSError, Timeout):
            if lock.parent.lstat().st_uid == os.getuid():
                with FileLock(lock, timeout=0):
                    shutil.rmtree(lock.parent, ignore_errors=True)
