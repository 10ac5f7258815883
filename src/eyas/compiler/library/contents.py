"""What a library takes from a module, and where each piece goes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from eyas.compiler.hal.backend import backend_for
from eyas.errors import ArgumentError
from eyas.format.abi import ALIGNMENT_BYTES
from eyas.format.dtypes import DType
from eyas.format.mapping import ModuleFile
from eyas.format.module import Extent, Parameter, Variant

# AArch64 code finds its constants by pages of this size, whatever the system's own are.
PAGE_BYTES: Final = 4096


class Section:
    """Bytes that never pass through LLVM. It sees only `symbol`, at their start."""

    def __init__(self, name: str, symbol: str) -> None:
        self.name, self.symbol = name, symbol
        self.size_bytes = 0
        self._pieces: list[bytes | memoryview] = []

    def add(self, data: bytes | memoryview, alignment_bytes: int) -> int:
        """Gives its offset."""
        padding = bytes(-self.size_bytes % alignment_bytes)
        self._pieces += padding, data
        self.size_bytes += len(padding) + len(data)
        return self.size_bytes - len(data)

    def address(self, offset_bytes: int) -> str:
        """As a constant of LLVM."""
        return f"getelementptr (i8, ptr @{self.symbol}, i64 {offset_bytes})"

    def __iter__(self) -> Iterator[bytes | memoryview]:
        return iter(self._pieces)


class Contents:
    def __init__(self, file: ModuleFile, targets: Sequence[str]) -> None:
        self._file, self.program = file, file.program
        # Best first, as the runtime in Python ranks them.
        self.variants = sorted(
            _chosen(file.program.variants, targets), key=lambda variant: -len(variant.features)
        )
        self.architecture = self.variants[0].architecture
        self.code = Section(".text.eyas", "eyas.code")
        # Linkers put this section after all else on x86-64, where references reach only 2 GiB.
        self.weights = Section(".lrodata", "eyas.weights")
        self._weight_offsets: dict[Extent, int] = {}

    def add_image(self, image: bytes, offsets_bytes: Iterable[int]) -> list[str]:
        """Gives the addresses of the functions at those offsets."""
        start = self.code.add(image, PAGE_BYTES)
        return [self.code.address(start + offset) for offset in offsets_bytes]

    def add_weight(self, extent: Extent) -> str:
        """Gives its address. Variants that share a layout share the bytes."""
        if extent not in self._weight_offsets:
            data = self._file.constant(extent).data
            self._weight_offsets[extent] = self.weights.add(data, ALIGNMENT_BYTES)
        return self.weights.address(self._weight_offsets[extent])


def _chosen(variants: Sequence[Variant], targets: Sequence[str]) -> list[Variant]:
    present = "; ".join(variant.target for variant in variants)
    named: list[Variant] = []
    for target in targets:
        spelled = backend_for(target).target
        matches = [v for v in variants if spelled in (v.target, v.target.partition(",")[0])]
        if not matches:
            raise ArgumentError(f"the module has no variant for {target}, only for {present}")
        named += (variant for variant in matches if variant not in named)
    chosen = [variant for variant in named or variants if variant.device == "cpu"]
    if not chosen:
        given = "; ".join(targets) or present
        raise ArgumentError(f"a C library needs an llvm-cpu target, not {given}")
    architectures = sorted({variant.architecture for variant in chosen})
    if len(architectures) > 1:
        raise ArgumentError(
            f"a C library is for one architecture, not {' and '.join(architectures)}; "
            f"name the targets of one, from {present}"
        )
    return chosen


def dtype_of(parameter: Parameter) -> DType:
    dtype = DType.parse(parameter.dtype)
    assert dtype is not None
    return dtype


def type_text(parameter: Parameter) -> str:
    return f"{dtype_of(parameter).numpy_name}[{', '.join(parameter.shape)}]"
