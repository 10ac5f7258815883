"""RNN, GRU and LSTM."""

from collections.abc import Sequence

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.ops.named_activations import named_activation
from eyas.compiler.frontends.onnx.registry import Results, imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import linear, recurrence
from eyas.compiler.graph.composites.arithmetic import clamp
from eyas.compiler.graph.composites.indexing import element_at
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.graph.composites.recurrence import Activation, Cell
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim


class Layer:
    """What the three ops share. The sizes are checked, and narrow floats are widened."""

    def __init__(self, b: GraphBuilder, node: Node, gates: int, state_weights: Value) -> None:
        """`state_weights` is [directions, hidden, gates * hidden]."""
        self.b, self.node, self.gates = b, node, gates
        direction = node.choice("direction", "forward", "reverse", "bidirectional")
        self.backwards = {"forward": [False], "reverse": [True]}.get(direction, [False, True])
        self.width = state_weights.shape[1]
        if node.has("hidden_size"):
            message = "the weights have a hidden size of {0}, not {1}"
            self.width = b.same_size(self.width, node.integer("hidden_size"), message)
        self.is_batch_first = node.flag("layout")
        x = widened(b, node.input(0, rank=3))
        self.x = b.move_axis(x, 1, 0) if self.is_batch_first else x
        self.state_weights = self._matrices(state_weights, self.width)

    def _matrices(self, weights: Value, rows: Dim) -> list[Value]:
        b, shape = self.b, (len(self.backwards), rows, self.gates * self.width)
        b.same_size(weights.shape[0], shape[0], "the weights are for {0} direction(s), not {1}")
        b.same_size(weights.shape[1], rows, "the weights take {0} values, not {1}")
        b.same_size(weights.shape[2], shape[2], "the gates have {0} weights, and must have {1}")
        return self._per_direction(b.reshape(weights, shape))

    def _per_direction(self, x: Value) -> list[Value]:
        return [widened(self.b, element_at(self.b, x, 0, d)) for d in range(len(self.backwards))]

    def vectors(self, index: int, count: int) -> list[Value]:
        """For each direction, `count` values for each hidden unit. By default they are 0."""
        shape = (len(self.backwards), count * self.width)
        if not self.node.has_input(index):
            return self._per_direction(self.b.full(shape, 0, self.x.dtype))
        return self._per_direction(self.node.shaped_input(index, shape))

    def biases(self) -> list[tuple[Value, Value]]:
        """For each direction, those of the input's product and of the state's."""
        size, b = self.gates * self.width, self.b
        return [
            (b.slice_axis(both, 0, 0, size), b.slice_axis(both, 0, size, size))
            for both in self.vectors(3, 2 * self.gates)
        ]

    def activations(self, *defaults: str, unclipped: int | None = None) -> list[list[Activation]]:
        b, node, count = self.b, self.node, len(defaults) * len(self.backwards)
        names = node.texts("activations") if node.has("activations") else defaults * 2
        node.expect(len(names) >= count, f"attribute 'activations' must have {count} names")
        given = [iter(node.numbers(f"activation_{name}", ())) for name in ("alpha", "beta")]
        limit = node.number("clip") if node.has("clip") else None

        def activation(position: int) -> Activation:
            function = named_activation(b, node, names[position], given)
            if limit is None or position % len(defaults) == unclipped:
                return function
            return lambda x: function(clamp(b, x, -limit, limit))

        functions = [activation(position) for position in range(count)]
        return [functions[i : i + len(defaults)] for i in range(0, count, len(defaults))]

    def _initial(self, index: int) -> list[Value]:
        b, count, batch = self.b, len(self.backwards), self.x.shape[1]
        if not self.node.has_input(index):
            return [b.full((batch, self.width), 0, self.x.dtype)] * count
        if not self.is_batch_first:
            return self._per_direction(self.node.shaped_input(index, (count, batch, self.width)))
        given = self.node.shaped_input(index, (batch, count, self.width))
        return self._per_direction(b.move_axis(given, 1, 0))

    def run(
        self, cells: Sequence[Cell], input_weights: Value, biases: Sequence[Value], states: int = 1
    ) -> Results:
        b, node, (steps, batch, _) = self.b, self.node, self.x.shape
        lengths = None
        if node.has_input(4):
            lengths = b.checked_index(node.shaped_input(4, (batch,)), steps + 1, wraps=False)
        initial = [self._initial(5 + i) for i in range(states)]
        directions = []
        for d, weights in enumerate(self._matrices(input_weights, self.x.shape[2])):
            outputs, last = recurrence.run_layer(
                b,
                cells[d],
                b.add(linear.matmul(b, self.x, weights), biases[d]),
                [state[d] for state in initial],
                lengths,
                node.fresh,
                backwards=self.backwards[d],
                keeps_outputs=node.has_output(0),
            )
            if lengths is not None:  # As in ONNX Runtime, an empty sequence ends in zeros.
                is_empty = b.insert_unit_dims(b.apply("eq", lengths, 0), [1])
                last = [b.select(is_empty, 0, state) for state in last]
            directions.append([outputs, *last])
        return [self._joined([*filter(None, parts)]) for parts in zip(*directions, strict=True)]

    def _joined(self, directions: Sequence[Value]) -> Value | None:
        if not directions:
            return None
        b, axis = self.b, directions[0].rank - 2
        y = b.concat([b.insert_unit_dims(x, [axis]) for x in directions], axis)
        y = b.move_axis(y, -2, 0) if self.is_batch_first else y
        return b.convert(y, self.node.input(0).dtype)


def _weights(b: GraphBuilder, node: Node, index: int) -> Value:
    return linear.transpose_matrices(b, node.input(index, rank=3))


@imports("RNN", since_opset=7)
def rnn(b: GraphBuilder, node: Node) -> Results:
    layer = Layer(b, node, 1, _weights(b, node, 2))
    parts = zip(layer.state_weights, layer.activations("tanh"), strict=True)
    cells = [recurrence.simple_cell(b, weights, *functions) for weights, functions in parts]
    return layer.run(cells, _weights(b, node, 1), [b.add(*pair) for pair in layer.biases()])


@imports("GRU", since_opset=7)
def gru(b: GraphBuilder, node: Node) -> Results:
    layer, cells, biases = Layer(b, node, 3, _weights(b, node, 2)), [], []
    width, functions = layer.width, layer.activations("sigmoid", "tanh")
    for d, (input_bias, state_bias) in enumerate(layer.biases()):
        reset_bias = None
        if node.flag("linear_before_reset"):
            reset_bias = b.slice_axis(state_bias, 0, 2 * width, width)
            state_bias = b.pad(b.slice_axis(state_bias, 0, 0, 2 * width), [0], [width])
        cells.append(recurrence.gru_cell(b, layer.state_weights[d], functions[d], reset_bias))
        biases.append(b.add(input_bias, state_bias))
    return layer.run(cells, _weights(b, node, 1), biases)


@imports("LSTM", since_opset=7)
def lstm(b: GraphBuilder, node: Node) -> Results:
    return lstm_with(b, node, _weights(b, node, 1), _weights(b, node, 2))


def lstm_with(b: GraphBuilder, node: Node, input_weights: Value, state_weights: Value) -> Results:
    layer, couples_gates = Layer(b, node, 4, state_weights), node.flag("input_forget")
    # As in ONNX Runtime, `clip` bounds the gates' sums and not the memory.
    functions = layer.activations("sigmoid", "tanh", "tanh", unclipped=2)
    cells = [
        recurrence.lstm_cell(
            b, weights, own, peepholes if node.has_input(7) else None, couples_gates=couples_gates
        )
        for weights, own, peepholes in zip(
            layer.state_weights, functions, layer.vectors(7, 3), strict=True
        )
    ]
    return layer.run(cells, input_weights, [b.add(*pair) for pair in layer.biases()], states=2)
