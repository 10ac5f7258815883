"""What one thread of a kernel has at hand: its place, its memory, and the other threads."""

from collections.abc import Callable, Iterable, Sequence
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.dims import Atom, Call, Dim, Symbol
from eyas.compiler.targets.cuda.description import LANES, MACHINE, WARP, GpuDescription
from eyas.compiler.targets.cuda.scalars import GpuScalars
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.evaluator import Evaluator
from eyas.compiler.targets.kernel.indexing import SCALAR, Indexer, Lanes, floor_divide
from eyas.compiler.targets.kernel.values import I1, I32, I64, PTR, Arg, Ty, Val
from eyas.format.cuda_image import BINDING_ALIGNMENT_BYTES, Failure, Parameter

_GROUP: Final = dims.symbol("#group")


def lanes_for(extent: Dim, most: int = LANES) -> int:
    """Vectors are never masked: an axis that may end inside one is run in shorter ones."""
    return most if most == 1 or extent % most == 0 else lanes_for(extent, most // 2)


def alignment_of(ty: Ty) -> int:
    return min(ty.lanes * ty.element_bytes, BINDING_ALIGNMENT_BYTES)


class GpuIndexer(Indexer):
    """A vector is one instruction only if it is aligned. Every base that comes here is."""

    def is_aligned_run(self, offset: Dim, lanes: Lanes) -> bool:
        if lanes.symbol is None or lanes.mask is not None or self.stride(offset, lanes) != 1:
            return False
        return dims.substitute(offset, {lanes.symbol: lanes.count * _GROUP}) % lanes.count == 0

    def load(self, base: Val, offset: Dim, element: Ty, lanes: Lanes, *, fixed: bool) -> Val:
        if not self.is_aligned_run(offset, lanes):
            return super().load(base, offset, element, lanes, fixed=fixed)
        ty, address = element.vector(lanes.count), self.address(base, offset, element)
        return self.b.load(ty, address, fixed=fixed, align=alignment_of(ty))

    def store(self, value: Val, base: Val, offset: Dim, lanes: Lanes) -> None:
        if not self.is_aligned_run(offset, lanes):
            super().store(value, base, offset, lanes)
            return
        value = self.b.splat(value, lanes.count)
        self.b.store(value, self.address(base, offset, value.ty), align=alignment_of(value.ty))

    def holds(self, tests: Iterable[Dim], lanes: Lanes = SCALAR) -> Val:
        """A comparison of 32 bits is one instruction, and lets the upper halves go."""
        result = self.b.const(I1, 1)
        for test in tests:
            is_narrow = max(map(abs, dims.bounds(test))) < 1 << 31
            if is_narrow and lanes is SCALAR and conditions.decide(test) is None:
                result &= self.b.resize(self.value(test), I32) >= 0
            else:
                result &= super().holds([test], lanes)
        return result

    def _atom(self, atom: Atom, symbol_value: Callable[[Symbol], Val]) -> Val:
        """A thread's index is split by nested divisions, each of which occurs many times."""
        known: Val | None = self.b.scopes.recall((atom, symbol_value))
        if known is None:
            known = self._narrowed(atom, symbol_value)
            self.b.scopes.remember((atom, symbol_value), known, known.depth)
        return known

    def _narrowed(self, atom: Atom, symbol_value: Callable[[Symbol], Val]) -> Val:
        """Divides in 32 bits, at a quarter of the cost, where bounds prove that this is enough."""
        if isinstance(atom, Call) and atom.function == "floordiv":
            bounds = [dims.bounds(operand) for operand in atom.operands]
            if all(low >= 0 and high < 1 << 31 for low, high in bounds):
                wide = (self._sum(self._terms(x, symbol_value)) for x in atom.operands)
                quotient = floor_divide(*(self.b.resize(x, I32) for x in wide), signed=False)
                return self.b.resize(quotient, I64, signed=False)
        return super()._atom(atom, symbol_value)


class Context(Evaluator):
    """An evaluator within one entry point.

    Every thread of a block must reach each barrier, and every thread of a warp each shuffle.
    """

    ix: GpuIndexer

    def __init__(
        self, b: KernelBuilder, kernel: KernelFunction, threads: int, gpu: GpuDescription
    ) -> None:
        super().__init__(GpuIndexer(b), GpuScalars(b, MACHINE), self._report)
        self.kernel, self.threads, self.gpu = kernel, threads, gpu
        (self.root,) = kernel.returned
        operands = iter(b.parameters[Parameter.OPERANDS :])
        self.buffers.update(zip([*kernel.arguments, self.root], operands, strict=False))
        for symbol, size in zip(kernel.region_symbols(), operands, strict=True):
            self.ix.define(symbol, size)
        self.scratch = b.parameters[Parameter.SCRATCH]
        self.pass_number = b.parameters[Parameter.PASS]
        self._block = b.target_intrinsic("llvm.nvvm.read.ptx.sreg.ctaid.x", I32)
        self.block = self._widened(self._block)
        self.thread = self._widened(b.target_intrinsic("llvm.nvvm.read.ptx.sreg.tid.x", I32))

    def _widened(self, number: Val) -> Val:
        return self.b.resize(number, I64, signed=False)

    @property
    def global_thread(self) -> Val:
        return self.block * self.threads + self.thread

    def block_in(self, grid: Sequence[Dim]) -> list[Val]:
        """The block's place in a grid of this shape. The runtime holds a grid to 31 bits."""
        extents = [self.b.resize(self.ix.value(extent), I32) for extent in grid]
        return [*map(self._widened, split(self._block, *extents[1:]))]

    def _shared_as(self, cast: str, ty: Ty) -> Val:
        # A swizzle takes its pattern from the bits of an address.
        declaration = "@shared = external addrspace(3) global [0 x i8], align 1024"
        self.b.unit.entries["shared"] = declaration
        return self.b.pure(ty, f"{cast} ptr addrspace(3) @shared to {ty.text}")

    def shared(self, offset_bytes: int = 0) -> Val:
        """An address in the block's shared memory. LLVM finds the address space from the cast."""
        return self.b.offset(self._shared_as("addrspacecast", PTR), offset_bytes)

    def shared_address(self) -> Val:
        """Where shared memory starts, as `instructions` take it."""
        return self._shared_as("ptrtoint", I64)

    def read(self, ty: Ty, base: Val, offset: Arg) -> Val:
        """From memory that changes. `offset` counts elements, and is a multiple of the lanes."""
        return self.b.load(ty, self.b.offset(base, offset, ty), align=alignment_of(ty))

    def write(self, value: Val, base: Val, offset: Arg) -> None:
        self.b.store(value, self.b.offset(base, offset, value.ty), align=alignment_of(value.ty))

    def barrier(self) -> None:
        self.b.void_intrinsic("llvm.nvvm.barrier.cta.sync.aligned.all", self.b.const(I32, 0))

    def shuffle_xor(self, value: Val, mask: int) -> Val:
        """The scalar `value` of the warp's lane whose number differs in the bits of `mask`."""
        return self._shuffle("bfly", value, mask, WARP - 1)

    def shuffle_up(self, value: Val, distance: int) -> Val:
        """That of the lane `distance` below, or the lane's own if there is none."""
        return self._shuffle("up", value, distance, 0)

    def shuffle_first(self, value: Val) -> Val:
        """That of the warp's first lane."""
        return self._shuffle("idx", value, 0, WARP - 1)

    def _shuffle(self, mode: str, value: Val, operand: int, limit: int) -> Val:
        b, name = self.b, f"llvm.nvvm.shfl.sync.{mode}.i32"
        b.unit.entries[name] = f"declare i32 @{name}(i32, i32, i32, i32)"

        def moved(bits: Val) -> Val:
            everyone, *controls = (b.const(I32, n) for n in (-1, operand, limit))
            return b.call_for(I32, name, everyone, b.resize(bits, I32, signed=False), *controls)

        bits = b.bitcast(value, value.ty.as_integer)
        result = b.resize(moved(bits), bits.ty, signed=False)
        if bits.ty.bits == 64:
            result |= self._widened(moved(bits >> 32)) << 32
        return b.bitcast(result, value.ty)

    def post(self, value: Val, slot: Arg) -> None:
        """Put a scalar of any register type into an 8-byte slot of shared memory."""
        word = self.b.resize(value, I32, signed=False) if value.ty == I1 else value
        self.b.store(word, self.b.offset(self.shared(), slot, I64))

    def posted(self, ty: Ty, slot: Arg) -> Val:
        word = self.b.load(I32 if ty == I1 else ty, self.b.offset(self.shared(), slot, I64))
        return word.ne(0) if ty == I1 else word

    def _report(self, check: ops.CheckedIndex, index: Val, bound: Val) -> None:
        """The first failure of a call stays. Kernels go on, since they clamp what they index."""
        b, number = self.b, self.kernel.body.ops(ops.CheckedIndex).index(check)
        words, site = b.parameters[Parameter.FAILURE], b.parameters[Parameter.SITE] + (number + 1)
        swap = b.effect(I64, f"cmpxchg {words}, i64 0, {site} monotonic monotonic")
        with b.when(b.effect(I1, f"extractvalue {{ i64, i1 }} {swap.text}, 1")):
            self.write(index, words, Failure.INDEX)
            self.write(bound, words, Failure.BOUND)


def split(number: Val, *inner_extents: Arg) -> list[Val]:
    """The digits of `number`, outermost first. There is one more than there are extents."""
    b, digits = number.builder, []
    for extent in reversed(inner_extents):
        size = b.typed(extent, number.ty)
        outer = number if size.constant == 1 else floor_divide(number, size, signed=False)
        is_power_of_two = int(size.constant or 0).bit_count() == 1
        digits.append(number & (size - 1) if is_power_of_two else number - outer * size)
        number = outer
    return [number, *reversed(digits)]
