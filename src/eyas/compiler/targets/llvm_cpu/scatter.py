"""Scatter, in two steps: copy the target, then apply the updates in order."""

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.flow.structure import iota_coordinates, passed_axes
from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import Index, flatten, index_over
from eyas.compiler.targets.kernel.accesses import Accesses
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.scalars import storage_type
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import Axis, Context, Schedule, Workgroup
from eyas.compiler.targets.llvm_cpu.loops import Loops


class CopyTarget(Loops):
    """There is nothing to do if the target was given as the result's memory."""

    def grid(self, c: Context) -> list[Axis]:
        outer, *others = super().grid(c)
        target = self.kernel.body.ops(ops.Scatter)[0].target
        if target not in c.buffers:
            return [outer, *others]
        in_place = c.buffers[target].eq(c.buffers[self.root])
        return [Axis(c.b.select(in_place, 0, outer.extent), outer.tile), *others]


class ApplyUpdates(Schedule):
    """Updates that differ along a passed-through axis cannot meet, so they may run at once."""

    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, op: ops.Scatter) -> None:
        super().__init__(kernel, cpu)
        self._op = op
        shape = op.updates.shape
        index = index_over(shape, "u")
        iotas, passed = iota_coordinates(op, index), passed_axes(op)
        self._shared_axis = passed[0] if passed else None
        # Lanes need one run in the target: no coordinate that comes from data may vary along them.
        from_data = dims.symbols_of(
            dim
            for coordinate, iota in zip(op.coordinates, iotas, strict=True)
            if iota is None
            for accesses in [Accesses(coordinate, index)]
            for dim in (*accesses.offsets, *accesses.positions)
        )
        is_run = len(shape) - 1 in passed and not dims.symbols_of(index[-1]) & from_data
        self._count = cpu.lanes if is_run else 1

    @property
    def cost(self) -> Dim:
        return self._op.updates.tensor.count * (8 if self._count > 1 else 64)

    def grid(self, c: Context) -> list[Axis]:
        shape, axis = self._op.updates.shape, self._shared_axis
        multiple = 16 if axis == len(shape) - 1 else 1  # Threads should not share cache lines.
        return self.even_grid(c, [1 if axis is None else shape[axis]], [multiple])

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        shape = self._op.updates.shape

        def nest(index: Index, lanes: Lanes) -> None:
            axis = len(index)
            if axis == len(shape):
                self._apply(c, index, lanes)
                return
            c.ix.for_vectors(
                shape[axis],
                self._count if axis == len(shape) - 1 else 1,
                lambda i, lanes: nest((*index, i), lanes),
                workgroup.spans[0] if axis == self._shared_axis else None,
            )

        nest((), Lanes())

    def _apply(self, c: Context, index: Index, lanes: Lanes) -> None:
        op, b, ix, shape = self._op, c.b, c.ix, self._op.target.shape
        place = tuple(c.coordinate(value, index, lanes, None) for value in op.coordinates)
        tests = [test for i, size in zip(place, shape, strict=True) for test in (i, size - 1 - i)]
        inside = ix.holds(tests, lanes)
        if inside.lanes > 1:
            lanes = lanes.within(inside)
            assert lanes.mask is not None
            inside = lanes.mask
        with b.when(b.any(inside)):
            update, dtype = c.evaluate(op.updates, index, lanes), op.target.dtype
            if op.combiner != "replace":
                offset, element = flatten(place, shape), storage_type(dtype)
                old = ix.load(c.buffers[self.root], offset, element, lanes, fixed=False)
                update = c.scalars.apply(
                    op.combiner, dtype, c.scalars.from_storage(old, dtype), update
                )
            c.store(self.root, place, lanes, update)
