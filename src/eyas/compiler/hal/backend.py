"""The interface that a back end implements, and the table of back ends."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, Protocol

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.hal.layouts import PanelLayout
from eyas.compiler.ir.dims import Dim
from eyas.errors import ArgumentError, unknown_name
from eyas.format.bytecode import Instruction
from eyas.format.dtypes import DType
from eyas.format.module import Variant


@dataclass(frozen=True)
class Translation:
    """A kernel in a back end's own terms."""

    # Pieces of source by name. Kernels share the pieces that have one name.
    code: Mapping[str, str]
    # For each thread, over the kernel's symbols.
    scratch_bytes: Dim = 0
    # By argument, for those of the kernel's `weights` that are not to be row-major.
    layouts: Mapping[int, PanelLayout] = field(default_factory=dict)
    # The arguments whose memory may also be the result's.
    reusable: tuple[int, ...] = ()


@dataclass(frozen=True)
class LinkOptions:
    """How a back end turns its code into machine code."""

    optimize: bool = True
    # LLVM's own command line. With any, it runs in a worker, since they cannot be taken back.
    llvm_arguments: tuple[str, ...] = ()
    # Run LLVM in a worker in any case, so that this process outlives a crash.
    isolated: bool = False


DEFAULT_LINK_OPTIONS: Final = LinkOptions()


class Backend(Protocol):
    @property
    def target(self) -> str:
        """A spelling that leaves nothing to the machine that reads it."""

    @property
    def byte_dot_lhs(self) -> DType | None:
        """The bytes that one instruction multiplies exactly with any i8, four to a sum."""

    @property
    def half_products(self) -> tuple[DType, ...]:
        """The 16-bit floats that it multiplies much faster than f32. All back ends take them."""

    @property
    def wants_wide_products(self) -> bool:
        """Whether products should be few and large, and read whole vectors."""

    def fuses_window(self, producer: KernelFunction, consumer: KernelFunction) -> bool:
        """Whether the two run better as one. The result of the first is a window op's source."""

    def translate(self, kernel: KernelFunction) -> Translation: ...

    def translate_call(self, kernel: KernelFunction, callee: str) -> Translation:
        """A kernel with this signature that only calls a function in a user's object code."""

    def listings(self, code: Mapping[str, str], options: LinkOptions) -> dict[str, str]:
        """The stages of a translation for a person to read, by file suffix."""

    def link(
        self,
        code: Mapping[str, str],
        kernels: Sequence[str],
        functions: Sequence[list[Instruction]],
        objects: Sequence[bytes] = (),
        options: LinkOptions = DEFAULT_LINK_OPTIONS,
    ) -> Variant:
        """Make the image of `kernels` and `objects`. It may hold `functions`, compiled, too."""


DEFAULT_TARGETS: Final = ("llvm-cpu",)
# Each takes what follows the colon in a target, which may be nothing.
BACKENDS: Final[dict[str, Callable[[str], Backend]]] = {}


def backend_for(target: str) -> Backend:
    name, _, detail = target.partition(":")
    if name not in BACKENDS:
        raise ArgumentError(unknown_name("target", name, list(BACKENDS)))
    return BACKENDS[name](detail)


def compiling_backends(targets: Sequence[str]) -> list[Backend]:
    """Those that have a say in how dispatches are formed. The reference runs any."""
    chosen = [target for target in targets or DEFAULT_TARGETS if target != "reference"]
    return [*map(backend_for, chosen or ["reference"])]
