"""Own the CmdStan processes of one job, and leave none behind."""

import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from pystan_mix.engine.errors import StanError, exit_on_signal
from pystan_mix.engine.journal import current_journal
from pystan_mix.engine.parallel import Item, Result, dask_client, parallel_map
from pystan_mix.engine.progress import Advance, progress_bar
from pystan_mix.engine.resident import Resident


class Runner:
    """A context in which CmdStan programs run, at most `n_jobs` at a time, and are kept alive."""

    def __init__(self, n_jobs: int | None = -1, *, progress: bool = False) -> None:
        self._n_jobs = n_jobs
        self._progress = progress
        self._advance: Advance | None = None
        self._idle: dict[Path, list[Resident]] = defaultdict(list)
        self._busy: set[Resident] = set()
        self._closed = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._journal = current_journal.get()
        # By default SIGTERM would end Python at once, without a word on how to resume.
        self._handles_sigterm = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        )
        if self._handles_sigterm:
            signal.signal(signal.SIGTERM, exit_on_signal)
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._closed = True
            for process in self._busy:
                process.kill()  # The thread that is asking it then closes it.
            for idle in self._idle.values():
                for process in idle:
                    process.close()
        if self._handles_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def map(
        self, task: Callable[["Runner", Item], Result], items: Iterable[Item], steps: int = 0
    ) -> list[Result]:
        """Return `task(runner, item)` for each item, in parallel.

        On a Dask cluster each task gets a runner of its own, whose progress cannot be seen from
        here; the bar then moves by `steps` at the end.
        """
        if dask_client():
            results = parallel_map(partial(_with_own_runner, task), items)
            self.advance(steps)
            return results
        return parallel_map(partial(task, self), items, self._n_jobs)

    @contextmanager
    def bar(self, label: str, total: int | None) -> Iterator[None]:
        """Show a progress bar, which `advance` moves."""
        with progress_bar(label, total, shown=self._progress) as advance:
            self._advance = advance
            try:
                yield
            finally:
                self._advance = None

    def advance(self, steps: int) -> None:
        """Move the progress bar, if there is one."""
        advance = self._advance  # It is read once, since another thread may close the bar.
        if advance:
            advance(steps)

    def launch(self, executable: Path, request: bytes, *, progress: bool = False) -> bytearray:
        """Return a compiled program's reply. With `progress`, each row of it moves the bar."""
        journal = self._journal
        if journal is None:
            return self._execute(executable, request, progress)
        entry = journal.entry(executable, request)
        reply = journal.replay(entry)
        if reply is None:
            reply = self._execute(executable, request, progress)
            journal.record(entry, reply)
        return reply

    def _execute(self, executable: Path, request: bytes, progress: bool) -> bytearray:
        """Put the request to an idle process of this program, or else to a new one."""
        with self._lock:
            if self._closed:
                raise StanError("The run was stopped.")
            idle = self._idle[executable]
            process = idle.pop() if idle else Resident(executable)
            self._busy.add(process)
        reply = None
        try:
            reply = process.ask(request, self.advance if progress else None)
            return reply
        finally:
            with self._lock:
                self._busy.remove(process)
                # A process that failed or was interrupted part-way cannot take another request.
                if reply is None or self._closed:
                    process.close()
                else:
                    idle.append(process)


def _with_own_runner(task: Callable[[Runner, Item], Result], item: Item) -> Result:
    with Runner(1) as runner:
        return task(runner, item)
