"""What a module file says. Each class is a table of schema.fbs, field for field."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    key: str
    value: str


@dataclass(frozen=True)
class Extent:
    """A range of the file."""

    offset_bytes: int
    size_bytes: int


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: str
    # Each is a number, a symbol, or for a result an expression over symbols.
    shape: tuple[str, ...]
    # The row-major value of an input that the caller may leave out.
    default: Extent | None = None
    default_shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Function:
    name: str
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    arena_blocks: int
    registers: int
    bytecode: tuple[int, ...]
    # Whether the inputs' shapes alone decide the results' shapes.
    has_foreseeable_results: bool = False
    # Whether it has a loop, which answers `abi.Attention.POLL`.
    polls: bool = False


@dataclass(frozen=True)
class Site:
    """A check that a call can fail. `{0}` to `{3}` in the message show the call's details."""

    location: str
    message: str


@dataclass(frozen=True)
class Variant:
    """All executables for one target."""

    target: str
    device: str
    architecture: str = ""
    features: tuple[str, ...] = ()
    image: bytes = b""
    # Into the image, in the order of the program's kernels and functions.
    kernel_offsets: tuple[int, ...] = ()
    function_offsets: tuple[int, ...] = ()
    # The thread pool, and the offsets in it of `pool_init` and `pool_run`.
    pool_image: bytes = b""
    pool_offsets: tuple[int, ...] = ()
    # Each of the program's constants, in this variant's layout.
    constants: tuple[Extent, ...] = ()


@dataclass(frozen=True)
class DispatchSource:
    function: int
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class KernelSource:
    """Its sizes are expressions over `workload`, whose values end each dispatch's operands."""

    workload: tuple[str, ...]
    arguments: tuple[Parameter, ...]
    results: tuple[Parameter, ...]
    flops: str
    traffic_bytes: str


@dataclass(frozen=True)
class SourceMap:
    """For tools only. Dispatches are in the order of the bytecode, kernels in the program's."""

    dispatches: tuple[DispatchSource, ...]
    kernels: tuple[KernelSource, ...]


@dataclass(frozen=True)
class Program:
    name: str
    compiler_version: str
    abi_version: int
    source_hash: str
    metadata: tuple[Entry, ...]
    options: tuple[Entry, ...]
    functions: tuple[Function, ...]
    kernels: tuple[str, ...]
    sites: tuple[Site, ...]
    variants: tuple[Variant, ...]
    # Text that the compiler was asked to keep, by file name.
    sources: tuple[Entry, ...] = ()
    source_map: SourceMap | None = None
    # Shapes are static. A `default` is the initial value; without one it is zeros.
    state: tuple[Parameter, ...] = ()
