"""Running totals along an axis, in order. Lanes take neighbouring columns, where there are any."""

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import unflatten
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import Axis, Context, Schedule, Workgroup


class Scan(Schedule):
    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, op: ops.Scan) -> None:
        super().__init__(kernel, cpu)
        self._op = op
        self._outer, self._inner = op.source.shape[: op.axis], op.source.shape[op.axis + 1 :]
        self._count = 1 if dims.product(self._inner) == 1 else cpu.lanes

    @property
    def cost(self) -> Dim:
        return super().cost * (8 if self._count == 1 else 1)

    def grid(self, c: Context) -> list[Axis]:
        return self.even_grid(c, [dims.product(self._outer), dims.product(self._inner)], [1, 16])

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        op = self._op

        def run(column: Dim, lanes: Lanes) -> None:
            total = c.b.variable(c.b.splat(c.identity(op), lanes.count))
            with c.ix.loop(op.source.shape[op.axis]) as k:
                index = (*unflatten(row, self._outer), k, *unflatten(column, self._inner))
                total.set(c.combine(op, total.get(), c.evaluate(op.source, index, lanes)))
                c.store(self.root, index, lanes, total.get())

        with c.ix.loop(dims.product(self._outer), workgroup.spans[0]) as row:
            c.ix.for_vectors(dims.product(self._inner), self._count, run, workgroup.spans[1])
