"""Own the CmdStan processes and temporary files of one job, and leave none behind."""

import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from pystan_mix.engine.errors import StanError, exit_on_signal
from pystan_mix.engine.journal import current_journal
from pystan_mix.engine.parallel import Item, Result, dask_client, parallel_map
from pystan_mix.engine.progress import Advance, progress_bar
from pystan_mix.engine.scratch import Scratch

_CONSOLE = "console.txt"


class Runner:
    """A context in which CmdStan programs run, at most `n_jobs` at a time.

    Programs are launched directly, not through cmdstanpy: the coupled samplers start one per
    outer step, and an interrupted job has to be able to end its own processes.
    """

    def __init__(self, n_jobs: int | None = -1, *, progress: bool = False) -> None:
        self._n_jobs = n_jobs
        self._progress = progress
        self._advance: Advance | None = None
        self._processes: set[subprocess.Popen[str]] = set()
        self._folders = 0
        self._closed = False
        self._lock = threading.Condition()

    def __enter__(self) -> Self:
        self._scratch: Scratch | None = None  # made for the first launch
        self._journal = current_journal.get()
        # By default SIGTERM would end Python at once, and leave the processes running.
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
            for process in self._processes:
                process.kill()
            self._lock.wait_for(lambda: not self._folders, timeout=10)
        if self._scratch:
            self._scratch.close()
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
        with progress_bar(label, total, shown=self._progress) as self._advance:
            try:
                yield
            finally:
                self._advance = None

    def advance(self, steps: int) -> None:
        """Move the progress bar, if there is one."""
        if advance := self._advance:
            advance(steps)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Give an empty folder for one launch."""
        with self._lock:
            self._check_open()
            scratch = self._scratch = self._scratch or Scratch()
            self._folders += 1
        try:
            with tempfile.TemporaryDirectory(dir=scratch.folder) as name:
                yield Path(name)
        finally:
            with self._lock:
                self._folders -= 1
                self._lock.notify()

    def _check_open(self) -> None:
        if self._closed:
            raise StanError("The run was stopped.")

    def launch(
        self,
        command: Sequence[str | Path],
        folder: Path,
        on_line: Callable[[str], None] | None = None,
    ) -> None:
        """Run a compiled program in `folder`, and raise StanError with its reason if it fails."""
        if not (journal := self._journal):
            self._execute(command, folder, on_line)
            return
        entry, inputs = journal.entry(command, folder), set(folder.iterdir())
        if not journal.replay(entry, folder):
            self._execute(command, folder, on_line)
            journal.record(entry, sorted(set(folder.iterdir()) - inputs))
        elif on_line:
            for line in _console(folder):
                on_line(line)

    def _execute(
        self, command: Sequence[str | Path], folder: Path, on_line: Callable[[str], None] | None
    ) -> None:
        # Through a pipe, each of the lines that echo the arguments would wake this thread.
        with (folder / _CONSOLE).open("w", encoding="utf-8", errors="replace") as console:
            with self._lock:
                self._check_open()
                process = subprocess.Popen(
                    command,
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE if on_line else console,
                    stderr=subprocess.STDOUT,
                    text=True,
                    errors="replace",
                    process_group=self._scratch.group if self._scratch else None,
                )
                self._processes.add(process)
            with process:
                try:
                    if on_line:
                        for line in process.stdout or ():
                            console.write(line)
                            on_line(line)
                    process.wait()
                except BaseException:
                    process.kill()
                    raise
                finally:
                    with self._lock:
                        self._processes.discard(process)
        if process.returncode:
            raise failure(Path(command[0]), folder, process.returncode)


def _with_own_runner(task: Callable[[Runner, Item], Result], item: Item) -> Result:
    with Runner(1) as runner:
        return task(runner, item)


def _console(folder: Path) -> list[str]:
    return (folder / _CONSOLE).read_text(encoding="utf-8", errors="replace").splitlines()


def failure(executable: Path, folder: Path, status: int = 0) -> StanError:
    """Return the error for a launch that failed. CmdStan ends some failures with status 0."""
    lines = _console(folder)
    if status < 0:
        hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
        how = f"was ended by {signal.Signals(-status).name}{hint}"
    else:
        how = f"failed with status {status}" if status else "stopped before its output was whole"
    # The console starts with an echo of the arguments, which ends at num_threads.
    echo = [i for i, line in enumerate(lines) if line.startswith("num_threads")]
    said = dict.fromkeys(line.strip() for line in lines[echo[0] + 1 if echo else 0 :])
    reason = "\n".join([line for line in said if line][-8:])
    return StanError(f"CmdStan {how} while running {executable.name}.stan.\n{reason}".rstrip())
