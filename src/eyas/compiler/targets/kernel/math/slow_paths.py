"""Code that is long or rarely run, emitted once for a unit and called from its kernels."""

from collections.abc import Callable

from eyas.compiler.targets.kernel.values import Val


def out_of_line(name: str, emit: Callable[..., Val], *operands: Val) -> Val:
    """`emit(*operands)`, as a call. The operands and the result have one type."""
    b, ty = operands[0].builder, operands[0].ty
    symbol = f"math_{name}_{ty.mangled}"
    if symbol not in b.unit.entries:
        with b.unit.function(symbol, [ty] * len(operands), ty) as callee:
            callee.leave(emit(*callee.parameters))
    return b.call_for(ty, symbol, *operands)


def lane_by_lane(name: str, emit: Callable[..., Val], *operands: Val) -> Val:
    """As `out_of_line`, for an `emit` that takes only scalars."""
    if operands[0].lanes == 1:
        return out_of_line(name, emit, *operands)

    def each_lane(*vectors: Val) -> Val:
        b, ty = vectors[0].builder, vectors[0].ty
        result = b.variable(b.const(ty, 0))
        with b.loop(0, ty.lanes) as index:
            value = out_of_line(name, emit, *(b.lane(vector, index) for vector in vectors))
            result.set(b.effect(ty, f"insertelement {result.get()}, {value}, {index}"))
        return result.get()

    return out_of_line(name, each_lane, *operands)
