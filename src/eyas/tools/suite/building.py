"""Builds a suite: runs each step once its input is there, and carries on past failures."""

import enum
import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from eyas.batch.executor import given_or_local
from eyas.errors import EyasError, FileAccessError, file_error
from eyas.format.atomic_file import remove_partial_files
from eyas.tools.suite.definitions import ModuleGenerationConfig
from eyas.tools.suite.layout import Root
from eyas.tools.suite.steps import Step, plan_steps, run_step


class Status(enum.StrEnum):
    BUILT = "built"
    CURRENT = "up to date"
    FAILED = "failed"
    # An earlier step for the same model failed.
    BLOCKED = "blocked"


@dataclass(frozen=True)
class Outcome:
    # "fetch", "import" or "compile".
    action: str
    # The model's id, and for a compile `/` and the configuration's.
    label: str
    path: Path
    status: Status
    message: str = ""

    @property
    def succeeded(self) -> bool:
        return self.status in (Status.BUILT, Status.CURRENT)


# Takes a step's outcome, how many steps have finished, and how many there are.
type OnOutcome = Callable[[Outcome, int, int], None]


def build(
    configs: Iterable[ModuleGenerationConfig],
    root: Root = None,
    *,
    executor: Executor | None = None,
    on_outcome: OnOutcome | None = None,
) -> list[Outcome]:
    """Bring every module up to date. Gives each step's outcome, in the order of the suite."""
    folder = Path(os.path.abspath(root or os.curdir))
    followers = plan_steps(configs, folder)
    with _locked(folder / "eyas"), given_or_local(executor) as running:
        try:
            return _Build(followers, running, on_outcome).run()
        finally:
            for step in filter(None, followers):
                remove_partial_files(step.output.parent)


class _Build:
    def __init__(
        self,
        followers: dict[Step | None, list[Step]],
        executor: Executor,
        on_outcome: OnOutcome | None,
    ) -> None:
        self._followers, self._executor, self._on_outcome = followers, executor, on_outcome
        self._running: dict[Future[str | None], Step] = {}
        self._outcomes: dict[Step, Outcome] = {}

    def run(self) -> list[Outcome]:
        try:
            for step in self._followers[None]:
                self._start(step)
            while self._running:
                for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                    failure = _failure(future)
                    status = Status.BUILT if failure is None else Status.FAILED
                    self._finish(self._running.pop(future), status, failure or "")
        finally:
            for future in self._running:
                future.cancel()
        return [self._outcomes[step] for step in self._followers if step]

    def _start(self, step: Step) -> None:
        try:
            key = step.key()
        except EyasError as error:
            self._finish(step, Status.FAILED, str(error))
            return
        if step.is_current(key):
            self._finish(step, Status.CURRENT)
        else:
            self._running[self._executor.submit(run_step, step, key)] = step

    def _finish(self, step: Step, status: Status, message: str = "") -> None:
        outcome = Outcome(step.action, step.label, step.output, status, message)
        self._outcomes[step] = outcome
        if not outcome.succeeded:
            with suppress(OSError):
                step.output.unlink()  # Or an older file would pass for this build's.
        if self._on_outcome:
            self._on_outcome(outcome, len(self._outcomes), len(self._followers) - 1)
        for follower in self._followers[step]:
            if outcome.succeeded:
                self._start(follower)
            else:
                cause = message if status is Status.BLOCKED else f"its {step.action} failed"
                self._finish(follower, Status.BLOCKED, cause)


def _failure(future: Future[str | None]) -> str | None:
    """The step's own message, or the executor's if the worker was lost."""
    try:
        return future.result()
    except Exception as error:
        return str(error) if isinstance(error, EyasError) else f"{type(error).__name__}: {error}"


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system releases the lock when the process ends, however it ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise file_error("create", folder, error) from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FileAccessError(f"another build is running in {folder}") from None
        except OSError:
            pass  # Some network file systems cannot lock a folder.
        yield
    finally:
        os.close(descriptor)
