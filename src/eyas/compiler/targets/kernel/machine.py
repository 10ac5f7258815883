"""What scalar ops need to know about any target."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Machine:
    vector_bits: int
    # Where one of these is missing, LLVM would call a library function, and images have none.
    has_fma: bool
    has_rounding: bool  # floor, ceil, trunc and round to even.
    has_half_conversion: bool  # Between f16 and f32.
