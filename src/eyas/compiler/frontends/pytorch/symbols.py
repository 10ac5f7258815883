"""PyTorch's symbolic integers as `Dim`s."""

import itertools
from collections.abc import Callable
from typing import Any, Final

from eyas.compiler.frontends.names import SymbolNames
from eyas.compiler.frontends.pytorch.program import AtenProgram
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim, Symbol

# By the name of the class in SymPy or PyTorch.
_FUNCTIONS: Final[dict[str, Callable[..., Dim]]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: dims.product(factors),
    "FloorDiv": dims.floordiv,
    "CleanDiv": dims.floordiv,
    "Mod": lambda a, b: a - b * dims.floordiv(a, b),
    "PythonMod": lambda a, b: a - b * dims.floordiv(a, b),
    "Max": dims.maximum,
    "Min": dims.minimum,
}
_MAX_PROBED_SYMBOLS: Final = 4


def expression_of(size: Any) -> Any:
    """The SymPy expression of a `SymInt`, or the int that it is."""
    expression = size if isinstance(size, int) else size.node.expr
    return int(expression) if getattr(expression, "is_Integer", False) else expression


def range_of(limits: Any) -> tuple[int | None, int | None]:
    """The ends of one of PyTorch's `ValueRanges`, where it has them."""
    low, high = (int(n) if n.is_Integer else None for n in (limits.lower, limits.upper))
    return low, high


class Symbols:
    def __init__(self, program: AtenProgram) -> None:
        self.names = SymbolNames()
        self.ranges = program.ranges
        self.meanings: dict[str, Dim] = {}
        # For those of our symbols that have a range: the least value above 0 in it.
        self._least: dict[Symbol, int] = {}

    def define(self, name: str, meaning: Dim) -> None:
        self.meanings[name] = meaning
        if symbol := dims.as_symbol(meaning):
            self._least.setdefault(symbol, max(self.ranges.get(name, (0,))[0] or 0, 1))

    def learn(self, size: Any, meaning: Dim) -> None:
        """If PyTorch has a new symbol for this size, note what it stands for."""
        expression = expression_of(size)
        if getattr(expression, "is_Symbol", False) and expression.name not in self.meanings:
            self.define(expression.name, meaning)

    def dim(self, expression: Any) -> Dim | None:
        """None if it has a symbol or a function that we do not know."""
        if isinstance(expression, int) or expression.is_Integer:
            return int(expression)
        if expression.is_Symbol:
            return self.meanings.get(expression.name)
        operands = [dim for term in expression.args if (dim := self.dim(term)) is not None]
        if len(operands) < len(expression.args):
            return None
        if expression.is_Pow and isinstance(operands[1], int) and operands[1] >= 0:
            return dims.product([operands[0]] * operands[1])
        function = _FUNCTIONS.get(type(expression).__name__)
        return None if function is None else function(*operands)

    def agree_when_small(self, ours: Dim, theirs: Dim) -> bool:
        """PyTorch simplifies as if no size were 1, so its form of a size may be wrong there."""
        symbols = sorted(dims.symbols_of((ours, theirs)))
        if len(symbols) > _MAX_PROBED_SYMBOLS or any(symbol.low < 0 for symbol in symbols):
            return False
        choices = [(least := self._least.get(symbol, 1), least + 1) for symbol in symbols]
        return all(
            dims.substitute(ours - theirs, dict(zip(symbols, values, strict=True))) == 0
            for values in itertools.product(*choices)
        )
