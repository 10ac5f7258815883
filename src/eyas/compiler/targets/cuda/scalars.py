"""The scalar ops that a GPU has a shorter way to."""

import math

from eyas.compiler.targets.kernel.math import erf
from eyas.compiler.targets.kernel.scalars import Scalars
from eyas.compiler.targets.kernel.values import F32, Val
from eyas.format.dtypes import DType


class GpuScalars(Scalars):
    def apply(self, name: str, dtype: DType, *operands: Val) -> Val:
        if dtype.computed_as is DType.F32:
            # The product rounds no more than the subtraction of a softmax's peak has already.
            if name == "exp_nonpositive":
                return _exp2(operands[0] * (1 / math.log(2)))
            if name == "gelu":
                return erf.gelu_by_exp2(operands[0], _exp2)
        return super().apply(name, dtype, *operands)


def _exp2(x: Val) -> Val:
    """Within two units in the last place. A denormal result is zero."""
    b, name = x.builder, "llvm.nvvm.ex2.approx.ftz.f32"
    lanes = [b.target_intrinsic(name, F32, b.lane(x, i)) for i in range(x.lanes)]
    return b.join(lanes) if x.lanes > 1 else lanes[0]
