"""Recurrent layers. The inputs' share of all steps is one product, ahead of the loop."""

from collections.abc import Callable, Sequence

from eyas.compiler.graph import control_flow
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim

type Activation = Callable[[Value], Value]
# From one step's projected inputs and the states to the next states. The first is the output.
type Cell = Callable[[Value, Sequence[Value]], Sequence[Value]]


def _gates(b: GraphBuilder, x: Value, count: int) -> list[Value]:
    width = x.shape[-1] // count
    return [b.slice_axis(x, x.rank - 1, i * width, width) for i in range(count)]


def simple_cell(b: GraphBuilder, weights: Value, activation: Activation) -> Cell:
    """Here and below, `weights` is [hidden, gates * hidden], and a state [batch, hidden]."""
    return lambda x, states: [activation(b.add(b.contract(states[0], weights), x))]


def gru_cell(
    b: GraphBuilder, weights: Value, activations: Sequence[Activation], reset_bias: Value | None
) -> Cell:
    """The gates are update, reset and candidate.

    With `reset_bias`, the reset applies to the candidate's product plus that bias, and otherwise
    to the state before the product.
    """
    squash_gate, squash = activations
    width = weights.shape[0]
    gate_weights = b.slice_axis(weights, 1, 0, 2 * width)
    candidate_weights = b.slice_axis(weights, 1, 2 * width, width)

    def cell(x: Value, states: Sequence[Value]) -> list[Value]:
        (hidden,) = states
        own = _gates(b, x, 3)
        if reset_bias is None:
            products = _gates(b, b.contract(hidden, gate_weights), 2)
        else:
            products = _gates(b, b.contract(hidden, weights), 3)
        update, reset = (squash_gate(b.add(products[i], own[i])) for i in range(2))
        if reset_bias is None:
            recalled = b.contract(b.mul(reset, hidden), candidate_weights)
        else:
            recalled = b.mul(reset, b.add(products[2], reset_bias))
        candidate = squash(b.add(recalled, own[2]))
        return [b.add(b.mul(b.sub(1, update), candidate), b.mul(update, hidden))]

    return cell


def lstm_cell(
    b: GraphBuilder,
    weights: Value,
    activations: Sequence[Activation],
    peepholes: Value | None,
    *,
    couples_gates: bool,
) -> Cell:
    """The gates are input, output, forget and candidate. The first three may have peepholes."""
    squash_gate, squash, squash_output = activations

    def cell(x: Value, states: Sequence[Value]) -> list[Value]:
        hidden, memory = states
        sums = _gates(b, b.add(b.contract(hidden, weights), x), 4)

        def gate(index: int, seen: Value) -> Value:
            if peepholes is None:
                return squash_gate(sums[index])
            return squash_gate(b.add(sums[index], b.mul(_gates(b, peepholes, 3)[index], seen)))

        admitted = gate(0, memory)
        kept = b.sub(1, admitted) if couples_gates else gate(2, memory)
        memory = b.add(b.mul(kept, memory), b.mul(admitted, squash(sums[3])))
        return [b.mul(gate(1, memory), squash_output(memory)), memory]

    return cell


def run_layer(
    b: GraphBuilder,
    cell: Cell,
    inputs: Value,
    initial: Sequence[Value],
    lengths: Value | None,
    fresh: control_flow.FreshName,
    *,
    backwards: bool,
    keeps_outputs: bool,
) -> tuple[Value | None, Sequence[Value]]:
    """The output of each step, and the last states. `inputs` is [time, batch, gates * hidden].

    Past a sequence's own length, its states stay as they are and its outputs are 0.
    """
    steps, first = inputs.shape[0], initial[0]
    history = [b.full((steps, *first.shape), 0, first.dtype)] if keeps_outputs else []

    def step(iteration: Dim, carried: Sequence[Value]) -> list[Value]:
        time, old = steps - 1 - iteration if backwards else iteration, carried[: len(initial)]
        new = list(cell(indexing.element_at(b, inputs, 0, time), old))
        output = new[0]
        if lengths is not None:
            is_running = b.insert_unit_dims(b.apply("lt", time, lengths), [1])
            new = [b.select(is_running, *pair) for pair in zip(new, old, strict=True)]
            output = b.select(is_running, new[0], 0)
        return new + [indexing.with_row(b, x, time, output) for x in carried[len(initial) :]]

    results = control_flow.repeat(b, steps, [*initial, *history], step, fresh)
    return results[-1] if keeps_outputs else None, results[: len(initial)]
