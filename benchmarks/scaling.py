"""How the cost of compiling grows: peak memory with the weights, and time with the graph."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

import click
import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

from benchmarks.report import markdown_table

_MEMORY_FACTOR, _MEMORY_ALLOWANCE_BYTES = 1.3, 400e6
# Ten times the nodes may take this many times as long.
_TIME_LIMIT: Final = 10
_WIDTH: Final = 4096
_HEADER: Final = '<ir_version: 10, opset_import: ["" : 13]>'

_PEAK_BYTES: Final = """
import atexit, sys
from benchmarks.worker import _peak_bytes
atexit.register(lambda: print(_peak_bytes()))
"""
_WAYS_TO_COMPILE: Final = {
    "eyas compile": "from eyas.cli.main import main; sys.argv[1:1] = ['compile']; main()",
    "eyas.compile": "import eyas; eyas.compile(sys.argv[1])",
}
# A first, small compile takes the imports out of the measurement.
_CPU_SECONDS: Final = """
import os, sys, eyas
eyas.compile(sys.argv[1], cache=False)
before = sum(os.times()[:4])
eyas.compile(sys.argv[2], cache=False)
print(sum(os.times()[:4]) - before)
"""


def write_heavy_model(path: Path, size_bytes: float) -> int:
    """A chain of square layers with external weights, half of them stored transposed."""
    rng, nodes, weights = np.random.default_rng(0), [], []
    with path.with_suffix(".data").open("wb") as data:
        while data.tell() < size_bytes:
            i, offset = len(weights), data.tell()
            data.write(rng.random((_WIDTH, _WIDTH), np.float32).data)
            weight = onnx.TensorProto(name=f"w{i}", dims=[_WIDTH] * 2)
            weight.data_type, weight.data_location = weight.FLOAT, weight.EXTERNAL
            weight.external_data.add(key="location", value=Path(data.name).name)
            weight.external_data.add(key="offset", value=str(offset))
            weights.append(weight)
            nodes.append(helper.make_node("Gemm", [f"x{i}", f"w{i}"], [f"y{i}"], transB=i % 2))
            nodes.append(helper.make_node("Tanh", [f"y{i}"], [f"x{i + 1}"]))
        written = data.tell()
    ends = (f"float[N,{_WIDTH}] x{i}" for i in (0, len(weights)))
    model = onnx.parser.parse_model(_HEADER + "heavy ({}) => ({}) {{}}".format(*ends))
    model.graph.node.extend(nodes)
    model.graph.initializer.extend(weights)
    path.write_bytes(model.SerializeToString())
    return written


class _Encoder:
    """BERT's graph as PyTorch's exporter writes it at opset 13, with narrow layers."""

    WIDTH, HEADS = 64, 4

    def __init__(self, layers: int) -> None:
        text = f"bert (float[B,S,{self.WIDTH}] x, float[B,1,1,S] mask) => (float[B,S,?] y) {{}}"
        self.model = onnx.parser.parse_model(_HEADER + text)
        self._rng = np.random.default_rng(0)
        x = "x"
        for _ in range(layers):
            x = self._normalized(self._op("Add", x, self._attention(x)))
            x = self._normalized(self._op("Add", x, self._feed_forward(x)))
        self.model.graph.output[0].name = x

    def _op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.model.graph.node)}"
        node = helper.make_node(op_type, inputs, [name], **attributes)
        self.model.graph.node.append(node)
        return name

    def _constant(self, value: float | Sequence[int]) -> str:
        array = np.array(value, np.float32 if isinstance(value, float) else np.int64)
        return self._op("Constant", value=numpy_helper.from_array(array))

    def _weight(self, *shape: int) -> str:
        stored = self.model.graph.initializer
        array = self._rng.standard_normal(shape, np.float32)
        stored.append(numpy_helper.from_array(array, name := f"w{len(stored)}"))
        return name

    def _linear(self, x: str, rows: int = WIDTH, columns: int = WIDTH) -> str:
        product = self._op("MatMul", x, self._weight(rows, columns))
        return self._op("Add", self._weight(columns), product)

    def _reshaped(self, x: str, *last: int) -> str:
        sizes = [self._op("Gather", self._op("Shape", x), self._constant(axis)) for axis in (0, 1)]
        parts = [self._op("Unsqueeze", size, self._constant([0])) for size in sizes]
        return self._op("Reshape", x, self._op("Concat", *parts, self._constant(last), axis=0))

    def _attention(self, x: str) -> str:
        heads = self.HEADS, self.WIDTH // self.HEADS
        q, k, v = (
            self._op("Transpose", self._reshaped(self._linear(x), *heads), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = self._op("Div", self._op("MatMul", q, k), self._constant(4.0))
        mixed = self._op("MatMul", self._op("Softmax", self._op("Add", scores, "mask")), v)
        merged = self._reshaped(self._op("Transpose", mixed, perm=[0, 2, 1, 3]), self.WIDTH)
        return self._linear(merged)

    def _feed_forward(self, x: str) -> str:
        h = self._linear(x, columns=4 * self.WIDTH)
        erf = self._op("Erf", self._op("Div", h, self._constant(2**0.5)))
        gated = self._op("Mul", h, self._op("Add", erf, self._constant(1.0)))
        return self._linear(self._op("Mul", gated, self._constant(0.5)), rows=4 * self.WIDTH)

    def _normalized(self, x: str) -> str:
        x = self._op("Sub", x, self._op("ReduceMean", x, axes=[-1]))
        variance = self._op("ReduceMean", self._op("Pow", x, self._constant(2.0)), axes=[-1])
        x = self._op("Div", x, self._op("Sqrt", self._op("Add", variance, self._constant(1e-12))))
        scaled = self._op("Mul", x, self._weight(self.WIDTH))
        return self._op("Add", scaled, self._weight(self.WIDTH))


def _measure(program: str, *arguments: str | Path) -> float:
    """The last figure that a new process prints. It has an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(
            [sys.executable, "-c", program, *arguments],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"EYAS_CACHE_DIR": cache},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise click.ClickException(f"compiling failed: {done.stderr.strip()[-500:]}")
    return float(done.stdout.split()[-1])


@click.group()
def main() -> None:
    """Each command fails if its measurement is over the limit."""


@main.command()
@click.option("--gigabytes", type=click.FloatRange(0.01), default=2.5, show_default=True)
def memory(gigabytes: float) -> None:
    """Peak resident memory of compiling. It needs four times the size in the temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        model, module = Path(folder, "heavy.onnx"), Path(folder, "heavy.eyas")
        size = write_heavy_model(model, gigabytes * 1e9)
        peaks = {
            way: _measure(_PEAK_BYTES + program, model, "-o", module)
            for way, program in _WAYS_TO_COMPILE.items()
        }
    limit = _MEMORY_FACTOR * size + _MEMORY_ALLOWANCE_BYTES
    rows = [[way, *(f"{n / 1e6:.0f}" for n in (size, peak, limit))] for way, peak in peaks.items()]
    click.echo(markdown_table([["through", "model, MB", "peak, MB", "limit, MB"], *rows]))
    raise SystemExit(max(peaks.values()) > limit)


@main.command()
@click.option("--layers", type=click.IntRange(1), default=12, help="BERT has 12.")
def time(layers: int) -> None:
    """CPU time of compiling BERT's graph, and one ten times as deep."""
    rows, seconds = [], []
    with tempfile.TemporaryDirectory() as folder:
        small, path = Path(folder, "small.onnx"), Path(folder, "deep.onnx")
        onnx.save(_Encoder(1).model, small)
        for depth in layers, 10 * layers:
            onnx.save(model := _Encoder(depth).model, path)
            seconds.append(_measure(_CPU_SECONDS, small, path))
            figures = f"{seconds[-1]:.2f}", f"{seconds[-1] / seconds[0]:.1f}"
            rows.append([str(depth), str(len(model.graph.node)), *figures])
    click.echo(markdown_table([["layers", "nodes", "CPU seconds", "ratio"], *rows]))
    raise SystemExit(seconds[1] > _TIME_LIMIT * seconds[0])


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.scaling")
