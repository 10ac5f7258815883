"""The fuzzer's products, windows, normalisations, quantised ops and control flow."""

import numpy as np
import onnx
from onnx import helper
from support.onnx_fuzzer_graphs import FLOATS, NUMBERS, require
from support.onnx_fuzzer_ops import SOME_AXES, generator, shape_tensor

F32 = [np.float32]
IMAGES = (3, 4, 4, 4, 5)


def filled(g, *arguments):
    """A tensor that is empty in no call. ONNX Runtime leaves some results of those unwritten."""
    x = g.pick(*arguments)
    require(not x.is_empty())
    return x


@generator(7)
def matmul(g):
    x = filled(g, NUMBERS, SOME_AXES)
    batch = g.shrunk(x.shape[g.between(0, x.rank) : -2])
    match g.choice(["right", "right", "right", "left", "vector", "own", "gemm"]):
        case "right":
            g.node("MatMul", x, g.random([*batch, x.shape[-1], g.size()], x.dtype, stored=0.7))
        case "left":
            g.node("MatMul", g.random([*batch, g.size(), x.shape[-min(x.rank, 2)]], x.dtype), x)
        case "vector":
            g.node("MatMul", x, g.random(x.shape[-1:], x.dtype))
        case "own":
            require(x.rank > 1)
            swapped = g.node("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
            g.node("MatMul", *[x, swapped][:: g.choice([1, -1])])
        case "gemm":
            x, (left, right) = filled(g, FLOATS, [2]), g.between(0, 1, 2)
            n = g.size()
            weights = g.random([x.shape[1 - left], n][:: -1 if right else 1], x.dtype)
            bias = g.random(g.choice([[n], [], [x.shape[left], 1], [x.shape[left], n]]), x.dtype)
            alpha, beta = g.choice([None, 0.5]), g.choice([None, 2.0])
            g.node("Gemm", x, weights, bias, transA=left, transB=right, alpha=alpha, beta=beta)


@generator(1)
def einsum(g):
    x = filled(g, FLOATS, range(1, 5))
    sizes = dict(zip("abcd", x.shape, strict=False)) | {"z": g.size()}
    other, result = ("".join(g.rng.permutation([*sizes])[: g.between(1, 3)]) for _ in range(2))
    y = g.random([sizes[letter] for letter in other], x.dtype)
    require(not y.is_empty())
    g.node("Einsum", x, y, equation=f"{'abcd'[: x.rank]},{other}->{result}")


@generator(2)
def attention(g):
    q = filled(g, F32, [3, 4])
    length = g.size()
    k, v = (g.random([*q.shape[:-2], length, n], stored=0.1) for n in (q.shape[-1], g.size()))
    require(not v.is_empty())
    if g.opset >= 23 and q.rank == 4 and g.chance(0.7):
        mask = g.choice([None, g.random([q.shape[2], length])])
        g.node("Attention", q, k, v, attn_mask=mask, is_causal=g.between(0, 1), rounds=True)
        return
    keys = g.node("Transpose", k, perm=[*range(q.rank - 2), q.rank - 1, q.rank - 2])
    scores = g.node("Mul", g.node("MatMul", q, keys), g.constant(0.25, np.float32))
    if g.chance(0.5):
        scores = g.node("Add", scores, g.partner(scores))
    g.node("MatMul", g.node("Softmax", scores, axis=scores.rank - 1, rounds=True), v)


def window(g, x, most=3):
    """Attributes for a window that fits the padded image in every call."""
    count = x.rank - 2
    kernel, strides = g.between(1, most, count), [g.choice([1, 1, 2, 3]) for _ in range(count)]
    dilations = [g.choice([1, 1, 1, 2]) for _ in range(count)]
    pads = [g.between(0, k - 1) for k in kernel * 2]
    for axis, size in enumerate(x.shape[2:]):
        require(min(size) + sum(pads[axis::count]) > (kernel[axis] - 1) * dilations[axis])
    return {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}


@generator(8)
def convolution(g):
    x = filled(g, F32, IMAGES)
    channels = x.static(1)
    group = g.choice([1, 1, channels, *(n for n in (2, 3) if channels % n == 0)])
    features = g.choice([1, 1, 2, 3, 8, 17] if group > 1 else [1, 3, 8, 16, 17, 32])
    attributes = window(g, x)
    if g.chance(0.2):
        attributes = {"kernel_shape": [3] * (x.rank - 2), "pads": [1] * 2 * (x.rank - 2)}
    elif g.chance(0.15):
        attributes |= {"pads": None, "dilations": None}
        attributes["auto_pad"] = g.choice(["SAME_UPPER", "SAME_LOWER"])
        # Where the stride is over the window, the padding that the standard asks for is negative.
        attributes["strides"] = list(
            map(min, attributes["strides"], attributes["kernel_shape"], strict=False)
        )
    bias = g.choice([None, g.random([group * features], stored=0.9)])
    if g.chance(0.75) or "auto_pad" in attributes:
        op_type, shape = "Conv", [group * features, channels // group]
    else:
        op_type, shape = "ConvTranspose", [channels, features]
        attributes["output_padding"] = [g.between(0, s - 1) for s in attributes.get("strides", [])]
        attributes["output_padding"] = attributes["output_padding"] or None
    weights = g.random(shape + attributes["kernel_shape"], stored=0.85)
    # Winograd's algorithm rounds.
    g.node(op_type, x, weights, B=bias, group=group, rounds=True, **attributes)


@generator(4)
def pooling(g):
    x = filled(g, F32, IMAGES)
    op_type = g.choice(["MaxPool", "AveragePool", "LpPool"])
    rounds = op_type != "MaxPool"
    if g.chance(0.2):
        g.node(f"Global{op_type}", x, rounds=rounds)
        return
    attributes = window(g, x)
    if any(attributes["pads"]):  # A dilated window could hold nothing but padding.
        attributes["dilations"] = None
    ceil_mode, counts_padding = g.between(0, 1, 2)
    if ceil_mode and counts_padding:  # An AveragePool with these and dilations is refused.
        attributes["dilations"] = None
    g.node(
        op_type,
        x,
        ceil_mode=ceil_mode,
        count_include_pad=counts_padding,
        rounds=rounds,
        **attributes,
    )


@generator(3)
def softmax(g):
    x = filled(g, FLOATS, SOME_AXES)
    g.node(g.choice(["Softmax", "LogSoftmax"]), x, axis=g.choice([-1, g.axis(x)]), rounds=True)


@generator(4)
def normalization(g):
    x = filled(g, F32, range(2, 6))
    kind = g.choice(["Layer", "Layer", "RMS", "Batch", "Batch", "Instance", "Group", "Lp", "LRN"])
    axis = g.choice([-1, -1, g.axis(x)])
    shape = x.shape[axis:] if kind in ("Layer", "RMS") else x.shape[1:2]
    count = {"RMS": 1, "Batch": 4, "Lp": 0, "LRN": 0}.get(kind, 2)
    weights = [g.random(shape, stored=0.9, positive=i == 3) for i in range(count)]
    if kind == "Lp":  # The standard does not say what a norm of 0 gives.
        require(all(np.abs(array).max(axis).min() > 0.1 for array in x.arrays))
    groups = g.choice([1, x.static(1)]) if kind == "Group" else None
    op_type = kind if kind == "LRN" else f"{kind}Normalization"
    g.node(op_type, x, *weights, axis=axis, epsilon=0.25, num_groups=groups, size=3, rounds=True)


@generator(3)
def resize(g):
    x = filled(g, F32, [4])
    require(g.opset >= 13)
    mode = g.choice(["nearest", "linear", "linear", "cubic"])
    # With powers of two, coordinates are exact, so all engines agree on the nearest pixel.
    scales = [g.choice([0.5, 1, 2, 4, *[1.5, 3] * (mode != "nearest")]) for _ in range(2)]
    # Past the edge of a result that has been rounded down, ONNX Runtime leaves the standard.
    require(all(n * s % 1 == 0 for s, size in zip(scales, x.shape[2:], strict=True) for n in size))
    target = {"scales": np.float32([1, 1, *scales])}
    if mode != "nearest" and g.chance(0.4):
        target = {"sizes": shape_tensor(g, [(x, 0), (x, 1), *g.between(2, 9, 2)])}
    systems = ["half_pixel", "asymmetric", *["align_corners"] * (mode != "nearest")]
    g.node(
        "Resize",
        x,
        mode=mode,
        coordinate_transformation_mode=g.choice(systems),
        nearest_mode=g.choice([None, "floor", "ceil", "round_prefer_ceil"]),
        rounds=mode != "nearest",
        **target,
    )


@generator(1)
def grid_sample(g):
    x = filled(g, F32, [4])
    grid = g.integers([x.shape[0], g.size(), 3, 2], -10, 11, np.float32, scale=0.125)
    padding = g.choice(["zeros", "border"])
    g.node("GridSample", x, grid, padding_mode=padding, align_corners=g.between(0, 1), rounds=True)


def quantization(g, dtype):
    return g.constant(g.choice([0.125, 0.5, 2]), np.float32), g.constant(g.between(0, 9), dtype)


@generator(4)
def quantized(g):
    x = filled(g, F32, range(2, 5), True)
    parameters = quantization(g, np.uint8)
    q = g.node("QuantizeLinear", x, *parameters, jumps=True)
    # ONNX Runtime's sums of two products saturate on some CPUs unless the weights are small.
    dtype = g.choice([np.int8, np.uint8])
    own, result = quantization(g, dtype), quantization(g, np.uint8)
    op_type = g.choice(["MatMulInteger", "QLinearMatMul", "ConvInteger", "QLinearConv", "", ""])
    if not op_type:
        g.node("DequantizeLinear", q, *parameters)
        return
    attributes = window(g, x) if "Conv" in op_type and x.rank > 2 else {}
    shape = [x.shape[-1], g.size()]
    if attributes:
        shape = [g.choice([1, 8, 17]), x.static(1), *attributes["kernel_shape"]]
    weights = g.random(shape, dtype, stored=0.8)
    if op_type.endswith("Integer"):
        g.node(op_type, q, weights, parameters[1], own[1], **attributes)
    else:
        g.node(op_type, q, *parameters, weights, *own, *result, **attributes)


@generator(2)
def recurrence(g):
    x = filled(g, F32, [3])
    op_type, gates = g.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction = g.choice(["forward", "reverse", "bidirectional"])
    count, hidden = 1 + (direction == "bidirectional"), g.choice([1, 4, 9])

    def weights(*shape):
        return g.integers([count, *shape], -4, 5, np.float32, stored=0.9, scale=1 / 16)

    lengths = g.integers([x.shape[1]], 1, tuple(n + 1 for n in x.shape[0]), np.int32, stored=0)
    g.node(
        op_type,
        x,
        weights(gates * hidden, x.static(2)),
        weights(gates * hidden, hidden),
        B=g.choice([None, weights(2 * gates * hidden)]),
        sequence_lens=g.choice([None, None, lengths]),
        initial_h=g.choice([None, weights(x.shape[1], hidden)]),
        hidden_size=hidden,
        direction=direction,
        linear_before_reset=g.between(0, 1),
        outputs=2,
        rounds=True,
    )


def _graph(nodes, inputs, outputs):
    nodes = [helper.make_node(op_type, reads, [name]) for name, op_type, *reads in nodes]
    return helper.make_graph(nodes, "body", inputs, [onnx.ValueInfoProto(name=n) for n in outputs])


def _typed(name, dtype, shape=None):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, code, shape)


@generator(3)
def control_flow(g):
    x = filled(g, NUMBERS, SOME_AXES)
    y = g.random(g.shrunk(x.shape[1:]), x.dtype)
    first, second = (g.choice(["Add", "Sub", "Mul"]) for _ in range(2))
    a, b, c, d, e = (f"inner{len(g.tensors)}{letter}" for letter in "abcde")
    match g.choice(["If", "Loop", "Scan"]):
        case "If":
            reads = [g.random([], np.bool_, stored=0.1)]
            attributes = {
                "then_branch": _graph([(a, first, x.name, y.name)], [], [a]),
                "else_branch": _graph([(b, second, y.name, x.name), (c, "Abs", b)], [], [c]),
            }
            node = helper.make_node("If", [reads[0].name], ["y0"], **attributes)
        case "Loop":
            reads = [g.integers([], 1, 4), g.constant(True)]
            inputs = [_typed(a, np.int64, []), _typed(b, np.bool_, []), _typed(c, x.dtype)]
            nodes = [(d, first, c, y.name), (e, second, d, x.name), (b * 2, "Identity", b)]
            body = _graph(nodes, inputs, [b * 2, d, e])
            node = helper.make_node("Loop", [r.name for r in (*reads, x)], ["y0", "y1"], body=body)
        case "Scan":
            reads = [g.random(x.shape[1:], x.dtype)]
            nodes = [(c, "Add", a, b), (d, second, c, y.name)]
            attributes = {
                "body": _graph(nodes, [_typed(a, x.dtype), _typed(b, x.dtype)], [c, d]),
                "num_scan_inputs": 1,
                "scan_input_directions": [g.between(0, 1)],
            }
            node = helper.make_node("Scan", [reads[0].name, x.name], ["y0", "y1"], **attributes)
    g.add_node(node, [*reads, x, y])
