"""Matrix products."""

from eyas.compiler.graph.builder import GraphBuilder, broadcast_shapes, replaced
from eyas.compiler.graph.composites.indexing import coordinates_along_axis
from eyas.compiler.graph.composites.precision import computed_wide
from eyas.compiler.graph.composites.reductions import arg_extreme
from eyas.compiler.ir.core import Value


def transpose_matrices(b: GraphBuilder, x: Value) -> Value:
    return b.move_axis(x, -1, -2)


def matmul(b: GraphBuilder, lhs: Value, rhs: Value) -> Value:
    """NumPy's matmul, for operands of rank 1 or more."""
    if rhs.rank == 1:
        product = matmul(b, lhs, b.insert_unit_dims(rhs, [1]))
        return b.reshape(product, product.shape[:-1])
    if lhs.rank == 1:
        product = matmul(b, b.insert_unit_dims(lhs, [0]), rhs)
        return b.reshape(product, (*product.shape[:-2], product.shape[-1]))

    message = "cannot multiply rows of {0} elements by columns of {1}"
    depth = b.same_size(lhs.shape[-1], rhs.shape[-2], message)
    lhs = b.reshape(lhs, replaced(lhs.shape, -1, depth))
    batch = broadcast_shapes(lhs.shape[:-2], rhs.shape[:-2])
    lhs = b.broadcast_to(lhs, (*batch, *lhs.shape[-2:]))
    # The last batch axes along which rhs only repeats count as rows, so rhs is not repeated.
    own = (1,) * (len(batch) + 2 - rhs.rank) + rhs.shape[:-2]
    while own and own[-1] == 1 and (batch[len(own) - 1] != 1 or set(own) == {1}):
        own = own[:-1]
    matrix = (depth, rhs.shape[-1])
    rhs = b.broadcast_to(b.reshape(rhs, (*own, *matrix)), (*batch[: len(own)], *matrix))
    return b.contract(lhs, rhs)


@computed_wide
def determinant(b: GraphBuilder, x: Value) -> Value:
    """Of square matrices of a static size, by Gaussian elimination with partial pivoting."""
    row_axis, column_axis = x.rank - 2, x.rank - 1
    result = b.full(x.shape[:-2], 1, x.dtype)
    while (size := x.shape[-1]) != 0:
        magnitudes = b.apply("abs", b.slice_axis(x, column_axis, 0, 1))
        chosen = arg_extreme(b, "max", magnitudes, row_axis, keep=True)
        rows = b.broadcast_to(chosen, replaced(x.shape, row_axis, 1))
        pivot_row = b.gather(x, coordinates_along_axis(b, rows, row_axis))
        pivot = b.slice_axis(pivot_row, column_axis, 0, 1)
        signed = b.select(b.apply("eq", chosen, 0), pivot, b.apply("neg", pivot))
        result = b.mul(result, b.reshape(signed, result.shape))

        is_chosen = b.apply("eq", b.iota(x.shape, row_axis), chosen)
        swapped = b.select(is_chosen, b.slice_axis(x, row_axis, 0, 1), x)
        others = b.slice_axis(swapped, row_axis, 1, size - 1)
        divisor = b.select(b.apply("eq", pivot, 0), 1, pivot)
        factors = b.div(b.slice_axis(others, column_axis, 0, 1), divisor)
        x = b.slice_axis(b.sub(others, b.mul(factors, pivot_row)), column_axis, 1, size - 1)
    return result
