"""The digest of a module file's body. Its pieces are hashed apart, so that all cores can help."""

import mmap
import threading
from typing import Final

import xxhash

from eyas.format.cpu_count import default_thread_count

# Counted from the start of the file, so that each is whole pages.
_PIECE_BYTES: Final = 1 << 23
# More threads would only wait for memory.
_MOST_THREADS: Final = 8


class BodyHash:
    """Takes the body as it is written, from the file's offset `start` on."""

    def __init__(self, start: int) -> None:
        self._position, self._piece, self._digests = start, xxhash.xxh3_128(), b""

    def update(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            if self._position % _PIECE_BYTES == 0:
                self._digests, self._piece = self.digest(), xxhash.xxh3_128()
            part = rest[: _PIECE_BYTES - self._position % _PIECE_BYTES]
            self._piece.update(part)
            self._position, rest = self._position + len(part), rest[len(part) :]

    def digest(self) -> bytes:
        return self._digests + self._piece.digest()


def body_digest(data: mmap.mmap, start: int, *, is_file: bool) -> bytes:
    """A file's pages are let go again: calls may never read most of an embedding table."""
    digests = dict.fromkeys(range(0, len(data), _PIECE_BYTES), b"")
    pending = iter(list(digests))

    def work() -> None:
        for offset in pending:
            with (
                memoryview(data) as view,
                view[max(offset, start) : offset + _PIECE_BYTES] as piece,
            ):
                state = xxhash.xxh3_128()
                state.update(piece)  # This lets go of the GIL.
            digests[offset] = state.digest()
            if is_file:
                data.madvise(mmap.MADV_DONTNEED, offset, _PIECE_BYTES)

    helpers = []
    try:
        for _ in range(min(len(digests) // 2, default_thread_count(), _MOST_THREADS) - 1):
            helper = threading.Thread(target=work)
            helper.start()
            helpers.append(helper)
    except RuntimeError:
        pass  # The system has no thread to give, and those that there are do it all.
    work()
    for helper in helpers:
        helper.join()
    return b"".join(digests.values())
