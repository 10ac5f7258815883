"""The image of a CUDA variant: PTX, and the launches that make up each kernel. It is JSON."""

import enum
import json
from dataclasses import asdict, dataclass
from typing import Any, Final

# Every binding starts at a multiple of this, so that kernels can load whole vectors.
BINDING_ALIGNMENT_BYTES: Final = 16
MAX_BLOCKS: Final = (1 << 31) - 1


class Parameter(enum.IntEnum):
    """The parameters of an entry point. Each is 64 bits."""

    SCRATCH = 0
    FAILURE = 1  # The address of the words of `Failure`.
    SITE = 2  # Of the kernel's first check.
    PASS = 3  # Tells apart the launches of one entry point.
    OPERANDS = 4  # The address of each binding, then each size of the workload.


class Failure(enum.IntEnum):
    """The words in device memory that the first failed check of a call writes."""

    SITE = 0  # Zero, or 1 + the site.
    INDEX = 1
    BOUND = 2
    WORD_COUNT = 3


class Generation(enum.StrEnum):
    """Which GPUs take a piece of code, of those with the image's capability or a later one."""

    ALL = "all"
    OWN = "own"  # It has instructions that later GPUs lack.
    LATER = "later"


@dataclass(frozen=True)
class Launch:
    """A one-dimensional grid. It runs if it has blocks and none of its conditions is negative."""

    entry: str
    threads: int
    pass_number: int
    # These are registers of the kernel's bytecode.
    blocks: int
    shared_bytes: int
    conditions: list[int]
    generation: Generation

    @staticmethod
    def read(fields: dict[str, Any]) -> Launch:
        fields["generation"] = Generation(fields.get("generation", "all"))
        return Launch(**fields)


@dataclass(frozen=True)
class Kernel:
    bindings: int
    # Straight-line arithmetic, in which `size` reads a binding's address or a size of the workload.
    bytecode: list[int]
    launches: list[Launch]

    def to_text(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def read(fields: dict[str, Any]) -> Kernel:
        return Kernel(
            fields["bindings"], fields["bytecode"], [*map(Launch.read, fields["launches"])]
        )


@dataclass(frozen=True)
class Image:
    capability: int  # The least compute capability that runs it, such as 90.
    ptx: dict[Generation, str]
    kernels: list[Kernel]
    # Each entry point waits for those in front of it by itself, so it may be started early.
    may_overlap: bool

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self), separators=(",", ":")).encode()

    @staticmethod
    def read(data: bytes) -> Image:
        fields = json.loads(data)
        # The first images had one text, and no word of generations or overlapping.
        texts = fields["ptx"] if isinstance(fields["ptx"], dict) else {"all": fields["ptx"]}
        return Image(
            fields["capability"],
            {Generation(name): text for name, text in texts.items()},
            [*map(Kernel.read, fields["kernels"])],
            fields.get("may_overlap", False),
        )
