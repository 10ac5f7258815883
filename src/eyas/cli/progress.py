"""Shows that a long job is alive. A short one shows nothing."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

from eyas.cli.messages import note, printable

_TERMINAL_DELAY_SECONDS: Final = 0.5
# Each line to a log comes after twice the wait of the one before, so that there are few.
_LOG_DELAY_SECONDS: Final = 3.0


@contextmanager
def progress(title: str) -> Iterator[Callable[[str], None]]:
    """Gives a function that takes the name of each step as it starts."""
    display = _Display(title)
    show = display.animate if sys.stderr.isatty() else display.log
    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield display.start_step
    finally:
        display.finished.set()
        thread.join()


class _Display:
    def __init__(self, title: str) -> None:
        self._title, self._step, self._start = title, "starting", time.monotonic()
        self.finished = threading.Event()

    def start_step(self, step: str) -> None:
        self._step = step

    def _text(self) -> str:
        return printable(f"{self._title}: {self._step} ({time.monotonic() - self._start:.0f} s)")

    def log(self) -> None:
        delay = _LOG_DELAY_SECONDS
        while not self.finished.wait(delay):
            note(self._text())
            delay *= 2

    def animate(self) -> None:
        if self.finished.wait(_TERMINAL_DELAY_SECONDS):
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("line", Text(self._text()))
        console = Console(stderr=True, markup=False, highlight=False)
        with Live(
            spinner, console=console, transient=True, auto_refresh=False, redirect_stdout=False
        ) as live:
            while not self.finished.wait(0.1):
                spinner.update(text=Text(self._text()))
                live.refresh()
