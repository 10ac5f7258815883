"""Random bits."""

from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import bits, random_bits
from eyas.compiler.graph.composites.indexing import element_at, reverse
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import DType


@imports("stablehlo.rng_bit_generator", "@stablehlo.dynamic_rng_bit_generator")
def rng_bit_generator(b: GraphBuilder, node: Node) -> Results:
    """The state is a key and a counter in ui64 words, or in their halves. As XLA's on a CPU."""
    given, dtype = node.tensor(0), node.result_type(1).dtype
    algorithm = node.choice("rng_algorithm", ("DEFAULT", "THREE_FRY", "PHILOX"))
    shape = node.result_shape_from(1, 1) if len(node.operands) > 1 else node.static_result_shape(1)
    size = given.shape[0] * given.dtype.bits if given.rank == 1 and given.dtype.bits >= 32 else 0
    node.expect(size in (128, 192), "the state must be a list of 128 or 192 bits")
    node.expect(8 <= dtype.bits <= 64 and dtype.bits in bits.UNSIGNED, f"it cannot give {dtype}")
    state = (
        given if given.dtype.bits == 64 else _halves_swapped(b, b.reshape(given, (size // 64, 2)))
    )
    state = b.bitcast(state, DType.U64)
    key, low, *rest = (element_at(b, state, 0, i) for i in range(2 if size == 128 else 3))
    if algorithm == "THREE_FRY":
        if dtype.bits < 64 and not TensorType(shape, dtype).is_static:
            raise node.unsupported("THREE_FRY needs a result of fixed sizes, or of 64 bits")
        output, used = random_bits.threefry_bits(b, key, low, shape, dtype.bits)
        following = [key, b.add(low, used), *rest]
    else:
        counter = low, rest[0] if rest else key
        output, used = random_bits.philox_bits(b, key, counter, shape, dtype.bits)
        following = [key, *random_bits.advanced(b, *counter, b.sizes(used, DType.U64))][
            : 2 + len(rest)
        ]
    state = b.concat([b.reshape(word, (1,)) for word in following], 0)
    output = b.bitcast(b.convert(output, bits.UNSIGNED[dtype.bits]), dtype)
    state = b.bitcast(state, given.dtype)
    return b.reshape(state if state.rank == 1 else _halves_swapped(b, state), given.shape), output


def _halves_swapped(b: GraphBuilder, words: Value) -> Value:
    """Only IREE's programs have a state of halves. Its counters have their high half first."""
    key, counters = b.slice_axis(words, 0, 0, 1), b.slice_axis(words, 0, 1, words.shape[0] - 1)
    return b.concat([key, reverse(b, counters, [1])], 0)
