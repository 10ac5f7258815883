"""Records which nodes each dispatch computes, and how much work each kernel does."""

from collections import defaultdict

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops as graph
from eyas.compiler.hal import ops as hal
from eyas.compiler.ir import dims
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.location import UNKNOWN, Location, NamedLocation, parts_of
from eyas.compiler.vm import ops as vm
from eyas.format.bytecode import Opcode
from eyas.format.module import DispatchSource, KernelSource, Parameter, SourceMap


def build_source_map(module: Module) -> SourceMap:
    """Expects a module at the vm phase."""
    dispatches = (
        DispatchSource(index, tuple(dict.fromkeys(map(_node_name, parts_of(op.location)))))
        for index, function in enumerate(module.body.ops(vm.Function))
        for op in function.walk()
        if isinstance(op, vm.Instruction) and op.opcode is Opcode.DISPATCH
    )
    kernels = (_summarize(executable.function) for executable in module.body.ops(hal.Executable))
    return SourceMap(tuple(dispatches), tuple(kernels))


def _node_name(location: Location) -> str:
    """Leaves out the outermost name, which is the model's and so the same for all nodes."""
    if isinstance(location, NamedLocation) and isinstance(location.within, NamedLocation):
        if location.within.within == UNKNOWN:
            return location.name
        return f"{_node_name(location.within)}, {location.name}"
    return str(location)


def _summarize(kernel: KernelFunction) -> KernelSource:
    def parameter(value: Value) -> Parameter:
        return Parameter("", str(value.dtype), tuple(map(str, value.shape)))

    return KernelSource(
        workload=tuple(symbol.name for symbol in kernel.region_symbols()),
        arguments=tuple(map(parameter, kernel.arguments)),
        results=tuple(map(parameter, kernel.returned)),
        flops=str(sum(map(_flops, kernel.body.ops(graph.GraphOp)))),
        traffic_bytes=str(_traffic_bytes(kernel)),
    )


def _flops(op: graph.GraphOp) -> Dim:
    """By the op's definition, whatever algorithm runs it. A function such as `exp` counts once."""
    if isinstance(op, graph.Contract | graph.Convolve):
        return 2 * op.cost
    if isinstance(op, graph.Elementwise) and op.result.dtype.is_float:
        return op.result.tensor.count
    if isinstance(op, graph.Combining | graph.Fold) and op.result.dtype.is_float:
        return op.cost
    return 0


def _traffic_bytes(kernel: KernelFunction) -> Dim:
    """Each result and argument once, less what a gather or a slice leaves unread."""
    whole = set(kernel.returned)
    picked: dict[Value, Dim] = defaultdict(int)

    def elements_read(value: Value) -> Dim:
        count = value.tensor.count
        return count if value in whole else dims.minimum(count, picked[value])

    for op in reversed(kernel.body.ops(graph.GraphOp)):
        operands = list(op.operands)
        selects = isinstance(op, graph.Gather | graph.Slice)
        if selects or (isinstance(op, graph.View) and op.result not in whole):
            picked[operands.pop(0)] += elements_read(op.result)
        whole.update(operands)
    bindings = (*kernel.arguments, *kernel.returned)
    return sum(elements_read(value) * value.dtype.size_bytes for value in bindings)
