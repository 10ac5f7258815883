"""The integer ops that LLVM leaves undefined for some operands, defined for all."""

from eyas.compiler.targets.kernel.values import Val


def extremum(x: Val, y: Val, *, signed: bool, greatest: bool) -> Val:
    if x.ty.bits == 1:
        return x | y if greatest else x & y
    return x.builder.intrinsic(("s" if signed else "u") + ("max" if greatest else "min"), x, y)


def absolute(x: Val, *, signed: bool) -> Val:
    return extremum(x, -x, signed=True, greatest=True) if signed else x


def _safe_divisor(y: Val, signed: bool) -> Val:
    """1 in place of 0, and of -1, which would trap on the least integer."""
    return y.builder.select(y.eq(0) | y.eq(-1) if signed else y.eq(0), 1, y)


def divide(x: Val, y: Val, *, signed: bool) -> Val:
    b = x.builder
    quotient = b.binary("sdiv" if signed else "udiv", x, _safe_divisor(y, signed))
    return b.select(y.eq(0), -1, b.select(y.eq(-1), -x, quotient) if signed else quotient)


def remainder(x: Val, y: Val, *, signed: bool) -> Val:
    b = x.builder
    return b.select(y.eq(0), x, b.binary("srem" if signed else "urem", x, _safe_divisor(y, signed)))


def _shift_or_zero(opcode: str, x: Val, count: Val) -> Val:
    b = x.builder
    shifted = b.binary(opcode, x, count & (x.ty.bits - 1))
    return b.select(b.compare("ult", count, x.ty.bits), shifted, 0)


def shift_left(x: Val, count: Val, *, signed: bool) -> Val:
    return _shift_or_zero("shl", x, count)


def shift_right(x: Val, count: Val, *, signed: bool) -> Val:
    if signed:
        return x >> x.builder.intrinsic("umin", count, x.ty.bits - 1)
    return _shift_or_zero("lshr", x, count)


def repeated_product(x: Val, count: int) -> Val:
    """`x`, an integer or a float, to a power that is known and not negative."""
    if count < 2:
        return x if count else x.builder.const(x.ty, 1)
    root = repeated_product(x, count // 2)
    return root * root * x if count % 2 else root * root


def power(x: Val, y: Val, *, signed: bool) -> Val:
    b = x.builder
    if y.constant is not None and y.constant >= 0:
        return repeated_product(x, int(y.constant))
    product, square = b.variable(b.const(x.ty, 1)), b.variable(x)
    remaining = b.variable(b.select(y < 0, y & 1, y) if signed else y)
    with b.forever():
        so_far, factor, digits = product.get(), square.get(), remaining.get()
        b.break_if(~b.any(digits.ne(0)))
        product.set(b.select((digits & 1).ne(0), so_far * factor, so_far))
        square.set(factor * factor)
        remaining.set(b.binary("lshr", digits, 1))
    return b.select((y < 0) & x.ne(1) & x.ne(-1), 0, product.get()) if signed else product.get()
