"""Replaces the tensors between dispatches by buffers."""

import itertools
from collections.abc import Sequence
from typing import Any

from eyas.compiler.flow import ops as flow
from eyas.compiler.flow.structure import overwritable_argument
from eyas.compiler.graph import ops as graph
from eyas.compiler.graph import state
from eyas.compiler.hal import ops as hal
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import Dense, SymbolRef, hashable
from eyas.compiler.ir.builtin import Function, Module
from eyas.compiler.ir.core import Block, Builder, Value
from eyas.compiler.ir.dims import Dim, Symbol
from eyas.compiler.ir.rewrite import merge_common_ops, remove_dead_ops


def bufferize(module: Module) -> None:
    """Give each dispatch a buffer to write to, and each constant the layout that its reader wants.

    Expects translated executables. A function's result is written straight into the caller's
    memory. Weights are pooled by content and layout, and are packed as the file is written.
    """
    weights = _WeightPool(module)
    executables = {op.sym_name: op for op in module.body.ops(hal.Executable)}
    for function in module.functions:
        _Bufferizer(function, executables, weights).run()
        remove_dead_ops(function)
        merge_common_ops(function)


class _WeightPool:
    def __init__(self, module: Module) -> None:
        self._builder = Builder(module.body, module.body.first)
        self._references: dict[Any, SymbolRef] = {}

    def reference(self, value: Dense, layouts: dict[str, dict[str, int]]) -> SymbolRef:
        key = value, hashable(layouts)
        if key not in self._references:
            name = f"weight_{len(self._references)}"
            self._builder.create(hal.Weight, sym_name=name, value=value, layouts=layouts)
            self._references[key] = SymbolRef(name)
        return self._references[key]


class _Bufferizer:
    """What leaves a branch or an iteration has arena blocks to itself, since its size may change.

    A tensor that a loop carries has two, which swap roles in each iteration, unless it is updated
    in place.
    """

    def __init__(
        self, function: Function, executables: dict[str, hal.Executable], weights: _WeightPool
    ) -> None:
        self._function, self._executables, self._weights = function, executables, weights
        self._buffers: dict[Value, Value] = {}
        # Where a tensor must go: the arena block, or for a function's result its position.
        self._blocks: dict[Value, Dim] = {}
        self._results = {value: index for index, value in enumerate(function.returned)}
        self._states: dict[Value, SymbolRef] = {}
        self._block_count = 0
        self._positions = {op: position for position, op in enumerate(function.walk())}
        self._symbols = {s for op in function.walk() for s in (*op.symbols(), *op.region_symbols())}

    def run(self) -> None:
        function = self._function
        b = Builder(function.body, function.body.first, function.location)
        for value in function.arguments:
            self._buffers[value] = b.create(hal.ImportTensor, [value], [hal.BUFFER]).result
        updates = function.body.ops(state.Update)
        self._states = {v: s for op in updates for v, s in zip(op.values, op.states, strict=True)}
        self._lower_block(function.body)
        for update in updates:
            update.erase()
        b.before = function.terminator
        function.terminator.set_operands(
            [b.create(hal.ExportTensor, [self._buffers[v]], [v.type]).result for v in self._results]
        )
        function.attributes[hal.ARENA_BLOCKS] = self._block_count
        for op in function.walk():
            if isinstance(op, graph.ControlOp | graph.Yield):
                op.set_operands(())
                op.results = ()
            if isinstance(op, graph.Loop):
                op.body.arguments = []

    def _new_blocks(self, count: int) -> int:
        self._block_count += count
        return self._block_count - count

    def _lower_block(self, block: Block) -> None:
        first_blocks = {}
        for loop in block.ops(graph.Loop):
            first_blocks[loop] = [self._new_blocks(2) for _ in loop.operands]
            self._blocks.update(zip(loop.operands, first_blocks[loop], strict=True))
        for op in block:
            b = Builder(block, op, op.location)
            if isinstance(op, flow.Dispatch):
                self._lower_dispatch(b, op)
            elif isinstance(op, state.Load):
                self._buffers[op.result] = _state_address(b, op.state)
            elif isinstance(op, graph.BindSize):
                op.set_operands([self._buffer(b, op.source, {})])
            elif isinstance(op, graph.Loop):
                self._lower_loop(op, first_blocks[op])
            elif isinstance(op, graph.If):
                blocks = [self._new_blocks(1) for _ in op.results]
                for region in op.regions:
                    assert region.last is not None
                    self._blocks.update(zip(region.last.operands, blocks, strict=True))
                    self._lower_block(region)
                self._receive(Builder(block, op.next, op.location), op.results, blocks)

    def _receive(self, b: Builder, values: Sequence[Value], blocks: Sequence[Dim]) -> None:
        for value, index in zip(values, blocks, strict=True):
            size = value.tensor.size_bytes
            op = b.create(hal.ArenaBlock, (), [hal.BUFFER], index=index, size_bytes=size)
            self._buffers[value] = op.result

    def _lower_loop(self, loop: graph.Loop, firsts: list[int]) -> None:
        body, terminator = loop.body, loop.body.last
        assert isinstance(terminator, graph.Yield) and loop.block is not None
        names = (Symbol(f"side{number}") for number in itertools.count(len(self._symbols)))
        symbol = next(name for name in names if name not in self._symbols)
        self._symbols.add(symbol)
        side = symbol.dim
        loop.sizes += (side,)
        loop.initial_sizes += (0,)
        terminator.sizes += (1 - side,)
        current = [first + side for first in firsts]
        self._receive(Builder(body, body.first, loop.location), body.arguments, current)
        self._blocks.update(
            (v, f + 1 - side) for v, f in zip(terminator.values, firsts, strict=True)
        )
        self._lower_block(body)
        for position, (old, new) in enumerate(zip(body.arguments, terminator.values, strict=True)):
            block = self._buffers[old].producer
            if self._buffers[new] is self._buffers[old] and isinstance(block, hal.ArenaBlock):
                block.index = current[position] = firsts[position]
        self._receive(Builder(loop.block, loop.next, loop.location), loop.results, current)

    def _buffer(self, b: Builder, value: Value, layouts: dict[str, dict[str, int]]) -> Value:
        if isinstance(value.producer, graph.Constant):
            weight = self._weights.reference(value.producer.value, layouts)
            return b.create(hal.WeightAddress, (), [hal.BUFFER], weight=weight).result
        return self._buffers[value]

    def _lower_dispatch(self, b: Builder, op: flow.Dispatch) -> None:
        executable = self._executables[op.entry.name]
        variants, kernel, result = executable.variants, executable.function, op.result
        bindings = [self._buffer(b, v, _layouts(variants, i)) for i, v in enumerate(op.bindings)]
        overwritable = overwritable_argument(kernel)
        if result in self._states:
            self._buffers[result] = _state_address(b, self._states[result])
        elif overwritable is not None and self._may_overwrite(op, op.bindings[overwritable]):
            self._buffers[result] = bindings[overwritable]
        elif result in self._blocks:
            self._receive(b, [result], [self._blocks[result]])
        elif (reused := self._reusable_memory(op, variants)) is not None:
            self._buffers[result] = reused
        elif result in self._results:
            place = {"index": self._results[result], "type": result.type}
            self._buffers[result] = b.create(hal.ResultBuffer, (), [hal.BUFFER], (), **place).result
        else:
            size = result.tensor.size_bytes
            self._buffers[result] = b.create(hal.Allocate, (), [hal.BUFFER], size_bytes=size).result
        sizes = dict(zip(kernel.region_symbols(), op.workload, strict=True))
        scratch = dims.maximum(*(variant.export.scratch_bytes for variant in variants))
        b.create(
            hal.Dispatch,
            [*bindings, self._buffers[result]],
            scratch_stride_bytes=dims.substitute(scratch, sizes),
            **op.attributes,
        )

    def _reusable_memory(self, op: flow.Dispatch, variants: list[hal.Variant]) -> Value | None:
        """An intermediate that ends here. Its lines are in the cache once they have been read."""
        for position, old in enumerate(op.bindings):
            memory = self._buffers.get(old)
            if (
                all(position in variant.export.reusable for variant in variants)
                and memory is not None
                and isinstance(memory.producer, hal.Allocate)
                and op.bindings.count(old) == 1
                and self._may_overwrite(op, old)
            ):
                return memory
        return None

    def _may_overwrite(self, op: flow.Dispatch, old: Value) -> bool:
        """Whether nothing needs `old` after `op`, and its memory is where the result may go."""
        block, position, new = op.block, self._positions[op], op.result
        memory = self._buffers[old].producer if old in self._buffers else None
        if block is None or memory is None or memory.block is not block or new in self._results:
            return False
        if not isinstance(memory, hal.Allocate | hal.ArenaBlock):
            return False
        if any(self._positions[user] > position for user in old.users):
            return False
        carried = [v for v in block.arguments if self._buffers[v] is self._buffers[old]]
        if carried and any(self._positions[end] > position for end in block.ops(graph.ExitUnless)):
            return False
        if new not in self._blocks:
            return True
        assert block.last is not None
        return any(block.last.operands[block.arguments.index(v)] is new for v in carried)


def _state_address(b: Builder, name: SymbolRef) -> Value:
    return b.create(hal.StateAddress, (), [hal.BUFFER], state=name).result


def _layouts(variants: list[hal.Variant], argument: int) -> dict[str, dict[str, int]]:
    wanted = {variant.target: variant.export.layouts.get(str(argument)) for variant in variants}
    return {target: layout for target, layout in wanted.items() if layout is not None}
