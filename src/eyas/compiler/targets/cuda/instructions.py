"""The instructions of PTX that kernels spell out: background copies and tensor cores.

An address in shared memory is a number here. A fragment is the part of a matrix that one thread
holds, in 32-bit registers.
"""

from collections.abc import Sequence
from typing import Final

from eyas.compiler.targets.cuda.description import VECTOR_BYTES, GpuDescription
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.values import F32, I32, I64, PTR, Ty, Val
from eyas.format.dtypes import DType

# One multiplication takes this many rows, columns and bytes of depth.
FRAGMENT_ROWS: Final = 16
FRAGMENT_COLUMNS: Final = 8
FRAGMENT_BYTES: Final = 32
WARPGROUP_WARPS: Final = 4
# A warpgroup reads lines of this length, whose vectors trade places within each group of lines.
SWIZZLE_BYTES: Final = 128
SWIZZLE_LINES: Final = 8

_REGISTER_CLASSES: Final = {I32: "r", I64: "l", PTR: "l", F32: "f"}
_TYPE_NAMES: Final = {DType.F16: "f16", DType.BF16: "bf16", DType.F32: "tf32"}


def _emit(
    b: KernelBuilder,
    text: str,
    results: Sequence[Ty] = (),
    operands: Sequence[Val] = (),
    updated: Sequence[Val] = (),
) -> list[Val]:
    """`$0` and on are the results, or else the `updated` values, and then the operands."""
    results = [*results, *(value.ty for value in updated)]
    constraints = [
        *(f"={_REGISTER_CLASSES[ty]}" for ty in results),
        *(_REGISTER_CLASSES[value.ty] for value in operands),
        *map(str, range(len(updated))),
        "~{memory}",
    ]
    types = ", ".join(ty.text for ty in results)
    returned = f"{{ {types} }}" if len(results) > 1 else types or "void"
    arguments = ", ".join(map(str, (*operands, *updated)))
    call = f'call {returned} asm sideeffect "{text};", "{",".join(constraints)}"({arguments})'
    if not results:
        b.scopes.append(f"{call} convergent")
        return []
    whole = b.effect(results[0], f"{call} convergent")
    if len(results) == 1:
        return [whole]
    return [
        b.effect(ty, f"extractvalue {returned} {whole.text}, {i}") for i, ty in enumerate(results)
    ]


def _list(first: int, count: int) -> str:
    return "{" + ", ".join(f"${first + i}" for i in range(count)) + "}"


def await_earlier_kernels(b: KernelBuilder) -> None:
    """A launch may overlap the end of the one in front of it, until this."""
    _emit(b, "griddepcontrol.wait")


# Background copies


def start_copy(target: Val, offset_bytes: int, source: Val, is_inside: Val) -> None:
    """Of one vector to shared memory. If it is not inside, nothing is read, and zeros arrive."""
    b = target.builder
    size = b.select(is_inside, b.const(I32, VECTOR_BYTES), 0)
    text = f"cp.async.cg.shared.global [$0+{offset_bytes}], [$1], {VECTOR_BYTES}, $2"
    _emit(b, text, operands=[b.resize(target, I32), source, size])


def end_copy_group(b: KernelBuilder) -> None:
    _emit(b, "cp.async.commit_group")


def await_copies(b: KernelBuilder, pending_groups: int) -> None:
    """Those of this thread, but for the latest groups."""
    _emit(b, f"cp.async.wait_group {pending_groups}")


# Products of a warp


def load_fragments(line: Val, offset_bytes: int, *, transposed: bool) -> list[Val]:
    """Four matrices of 8 lines of one vector. Each lane names one line, and gets a word of each."""
    b, turn = line.builder, ".trans" * transposed
    text = f"ldmatrix.sync.aligned.m8n8.x4{turn}.shared.b16 {_list(0, 4)}, [$4+{offset_bytes}]"
    return _emit(b, text, [I32] * 4, [b.resize(line, I32)])


def round_to_tf32(word: Val) -> Val:
    """A tensor core would cut the low bits off, which makes every product too small."""
    b = word.builder
    return _emit(b, "cvt.rna.tf32.f32 $0, $1", [I32], [b.bitcast(word, F32)])[0]


def multiply_add(
    gpu: GpuDescription, dtype: DType, lhs: Sequence[Val], rhs: Sequence[Val], sums: Sequence[Val]
) -> list[Val]:
    if gpu.capability < 80 and len(rhs) == 2:  # It takes half of the depth at a time.
        first = multiply_add(gpu, dtype, lhs[:2], rhs[:1], sums)
        return multiply_add(gpu, dtype, lhs[2:], rhs[1:], first)
    depth, name = len(rhs) * VECTOR_BYTES // dtype.size_bytes, _TYPE_NAMES[dtype]
    registers = _list(0, 4), _list(4, len(lhs)), _list(4 + len(lhs), len(rhs)), _list(0, 4)
    text = f"mma.sync.aligned.m16n8k{depth}.row.col.f32.{name}.{name}.f32 {', '.join(registers)}"
    return _emit(sums[0].builder, text, operands=[*lhs, *rhs], updated=sums)


# Products of a warpgroup. They read shared memory, and run in the background.


def show_writes_to_warpgroups(b: KernelBuilder) -> None:
    _emit(b, "fence.proxy.async.shared::cta")


def matrix_descriptor(address: Val, strip_bytes: int) -> Val:
    """Of swizzled lines. Where they are longer than one swizzle, they lie in strips."""
    group_bytes, swizzle_128 = SWIZZLE_BYTES * SWIZZLE_LINES, 1
    return (address >> 4) + (strip_bytes >> 4 << 16 | group_bytes >> 4 << 32 | swizzle_128 << 62)


def begin_warpgroup_products(b: KernelBuilder) -> None:
    _emit(b, "wgmma.fence.sync.aligned")


def start_warpgroup_product(
    dtype: DType, lhs: Val, rhs: Val, sums: Sequence[Val], *, transposed: bool
) -> list[Val]:
    count, name = len(sums), _TYPE_NAMES[dtype]
    text = (
        f"wgmma.mma_async.sync.aligned.m64n{2 * count}k16.f32.{name}.{name} "
        f"{_list(0, count)}, ${count}, ${count + 1}, 1, 1, 1, 0, {int(transposed)}"
    )
    return _emit(lhs.builder, text, operands=[lhs, rhs], updated=sums)


def end_warpgroup_products(b: KernelBuilder) -> None:
    _emit(b, "wgmma.commit_group.sync.aligned")


def await_warpgroup_products(sums: Sequence[Val], pending_groups: int) -> list[Val]:
    text = f"wgmma.wait_group.sync.aligned {pending_groups}"
    return _emit(sums[0].builder, text, updated=sums)
