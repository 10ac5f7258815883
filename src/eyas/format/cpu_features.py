"""Which of a variant's CPU features this machine lacks."""

import platform
from collections.abc import Iterable
from typing import Final

# NumPy has asked the CPU, and whether the system saves its registers, so this holds under an
# emulator too, which /proc/cpuinfo does not.
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

_NUMPY_NAMES: Final = {
    "dotprod": "ASIMDDP",
    "fma": "FMA3",
    "neon": "ASIMD",
    "sse4.1": "SSE41",
    "sse4.2": "SSE42",
}


def host_architecture() -> str:
    name = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)


def present() -> list[str]:
    """This machine's features, by NumPy's names."""
    return [name for name, is_present in __cpu_features__.items() if is_present]


def missing(architecture: str, features: Iterable[str]) -> list[str]:
    """Features are named as in LLVM. On another architecture, that is what is missing."""
    if architecture != host_architecture():
        return [architecture]
    return [f for f in features if not __cpu_features__.get(_NUMPY_NAMES.get(f, f.upper()))]
