"""Ends calls that pass their deadlines, and lets Python see signals during a native loop."""

import math
import os
import threading
import time
from collections.abc import Callable
from typing import Final

from eyas.format.abi import Attention, Call
from eyas.runtime.devices import Entry, Words

_POLL_SECONDS: Final = 0.05


class _Watchdog:
    """One thread, which sleeps while no call is watched."""

    def __init__(self) -> None:
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        # By address: a call's words, its deadline, and whether it should look for signals.
        self._calls: dict[int, tuple[Words, float, bool]] = {}
        self._next_look = math.inf
        self._thread: threading.Thread | None = None

    def run(self, entry: Entry, call: Words, seconds: float, polls: bool, address: int) -> int:
        now = time.monotonic()
        try:
            with self._lock:
                self._calls[address] = call, now + seconds, polls
                if now + min(seconds, _POLL_SECONDS) < self._next_look:
                    self._wake()
            return entry(address)
        finally:
            with self._lock:
                self._calls.pop(address, None)
                call[Call.CANCELLED] = 0

    def _wake(self) -> None:
        if self._thread is None:
            thread = threading.Thread(target=self._watch, name="eyas-watchdog", daemon=True)
            thread.start()
            self._thread = thread
        self._next_look = 0
        self._changed.notify()

    def _watch(self) -> None:
        with self._lock:
            while True:
                # Once woken, look once more, so that a stream of short calls seldom wakes it.
                stays_awake = self._calls or self._next_look == 0
                now = time.monotonic()
                self._next_look = self._look(now) if stays_awake else math.inf
                self._changed.wait(self._next_look - now if stays_awake else None)

    def _look(self, now: float) -> float:
        following = now + _POLL_SECONDS
        for call, deadline, polls in self._calls.values():
            if deadline <= now:
                call[Call.CANCELLED] = Attention.CANCEL
            else:
                call[Call.CANCELLED] = Attention.POLL if polls else 0
                following = min(following, deadline)
        return following


_WATCHDOG: Final = _Watchdog()


def watched(entry: Entry, call: Words, seconds: float, loops: bool) -> Callable[[int], int]:
    """`entry`, cancelled after `seconds`. If it `loops`, a signal handler can end it too."""

    def run(address: int) -> int:
        # Only the main thread runs signal handlers.
        polls = loops and threading.current_thread() is threading.main_thread()
        if not polls and seconds == math.inf:
            return entry(address)
        return _WATCHDOG.run(entry, call, seconds, polls, address)

    return run
