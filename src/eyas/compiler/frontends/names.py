"""Names for the symbols of an imported function."""

import re
from collections import Counter

from eyas.compiler.ir import dims


class SymbolNames:
    def __init__(self) -> None:
        self._taken = set(dims.FUNCTIONS)
        self._suffixes: Counter[str] = Counter()

    def fresh(self, hint: str) -> str:
        """An identifier that looks like `hint` and has not been given out before."""
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", hint)
        if not stem or stem[0].isdigit():
            stem = f"_{stem}"
        name = stem
        while name in self._taken:
            self._suffixes[stem] += 1
            name = f"{stem}_{self._suffixes[stem]}"
        self._taken.add(name)
        return name
