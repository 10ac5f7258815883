"""Tiny sources that ask for a huge amount. Each comes with its refusal, or None if it compiles."""

import numpy as np
from onnx import helper, numpy_helper
from support.onnx_models import parse_model

HUGE = 1 << 34
_HEADER = '<domain: "local", opset_import: ["" : 20, "local" : 1]>'
_ONES = "ConstantOfShape<value = float[1] {1}>"


def _graph(body, inputs="float x", functions=""):
    return parse_model(f"g ({inputs}) => (y) {{ {body} }} {functions}")


def _ints(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>()\n"


def _summed(body):
    """The body gives `t`."""
    return _graph(f"{body}\n sum = ReduceSum<keepdims = 0>(t)\n y = Add(sum, x)")


def _chain(first, step, length, last="y = Identity({0})"):
    """`step` makes {1} from {0}."""
    steps = (step.format(f"v{i}", f"v{i + 1}") for i in range(length))
    return "\n".join([first, *steps, last.format(f"v{length}")])


def _functions(depth, calls):
    def body(i):
        return _chain("v0 = Identity(x)", f"{{1}} = local.f{i + 1}({{0}})", calls)

    callers = (f"{_HEADER} f{i} (x) => (y) {{ {body(i)} }}" for i in range(depth))
    last = f"{_HEADER} f{depth} (x) => (y) {{ y = Neg(x) }}"
    return _graph("y = local.f0(x)", functions="\n".join([*callers, last]))


def _growing_loops(depth, i=0):
    """Each loop doubles what it carries, which shows only once its body has been imported."""
    inner = _growing_loops(depth, i + 1) if i < depth else f"r{i + 1} = Identity(x)"
    return f"""r{i} = Loop(n, , x) <body = b (int64 i{i}, bool c{i}, float[] a{i})
        => (c{i}, z{i}) {{ {inner}  z{i} = Concat<axis = 0>(a{i}, r{i + 1}) }}>"""


def _sparse():
    model = _graph("y = Add(x, t)")
    values, indices = numpy_helper.from_array(np.ones(1, "f"), "t"), np.zeros(1, np.int64)
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [HUGE])
    model.graph.sparse_initializer.append(sparse)
    return model


def _function(body, result, arguments=""):
    return f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %y : {result}\n}}"


def _nested_whiles(depth, i=0):
    """The first region of each is imported twice."""
    inner = _nested_whiles(depth, i + 1) if i < depth else f"%w{i + 1} = arith.addi %x, %x : i32"
    return f"""%w{i} = scf.while (%a{i} = %x) : (i32) -> i32 {{
        {inner}
        scf.condition(%p) %w{i + 1} : i32
    }} do {{ ^bb0(%b{i}: i32): scf.yield %b{i} : i32 }}"""


def greedy_models():
    big, small = f"tensor<{HUGE}xf32>", "tensor<f32>"
    one = "one = Constant<value_floats = [1.0, 2.0]>()\n"
    ramp = "z = Constant<value_int = 0>()  s = Constant<value_int = 1>()\n"
    many = range(300)
    return {
        "ConstantOfShape": (_summed(_ints("s", HUGE) + f"t = {_ONES}(s)"), None),
        "Expand": (_summed(one + _ints("s", HUGE, 2) + "e = Expand(one, s)  t = Exp(e)"), None),
        "Range": (
            _summed(ramp + f"n = Constant<value_int = {HUGE}>()  r = Range(z, n, s)"
                    "t = Cast<to = 1>(r)"),
            None,
        ),
        "Tile": (_summed(one + _ints("s", HUGE) + "t = Tile(one, s)"), None),
        "Pad": (_summed(one + _ints("s", HUGE, 0) + "t = Pad(one, s)"), None),
        "indices": (
            _summed(one + _ints("s", 1 << 44) + "i = ConstantOfShape<value = int64[1] {1}>(s)"
                    "t = Gather(one, i)"),
            None,
        ),
        "padded window": (
            _summed(_ints("s", 1, 1, 2, 2) + f"c = {_ONES}(s)  t = Conv<"
                    "strides = [9999999, 9999999], pads = [999999, 999999, 0, 0]>(c, c)"),
            None,
        ),
        "doubling constants": (
            _summed(_chain(one + "v0 = Identity(one)", "{1} = Concat<axis = 0>({0}, {0})", 30,
                           "t = Identity({0})")),
            None,
        ),
        "many constants": (
            _graph(ramp + "n = Constant<value_int = 60000>()  r = Range(z, n, s)"
                   + _ints("w", 8, 1) + "e = Expand(r, w)"
                   + "".join(_ints(f"k{i}", i + 2) + f"m{i} = Mul(e, k{i})\n" for i in many)
                   + f"y = Concat<axis = 0>(x, {', '.join(f'm{i}' for i in many)})",
                   "int64[1, 60000] x"),
            None,
        ),
        "trip count": (
            _graph(f"""n = Constant<value_int = {HUGE}>()
                y = Loop(n, , x) <body = b (int64 i, bool c, float a) => (c, z) {{z = Neg(a)}}>"""),
            None,
        ),
        "sparse": (_sparse(), "filling in the sparse tensors"),
        "axes": (
            _graph(_ints("s", HUGE) + "a = ConstantOfShape<value = int64[1] {0}>(s)"
                   "y = ReduceSum(x, a)"),
            "the length of a list",
        ),
        "elements": (_graph(_ints("s", HUGE, HUGE) + f"y = {_ONES}(s)"), "number of elements"),
        "rank": (
            _graph(_chain(_ints("a", 0) + "v0 = Identity(x)", "{1} = Unsqueeze({0}, a)", 70)),
            "the rank of a tensor is 65",
        ),
        "transform": (_graph("y = DFT(x)", f"float[1, {HUGE}, 1] x"), "length of a transform"),
        "squared sizes": (
            _graph(_chain("s = Shape(x)  v0 = ReduceSum(s)", "{1} = Mul({0}, {0})", 40),
                   "float[a, b, c] x"),
            "factors in a symbolic size",
        ),
        "nested sizes": (
            _graph(_chain("v0 = Shape(x)  m = Shape(w)",
                          "{1}a = Div({0}, m)  {1} = Add({0}, {1}a)", 60),
                   "float[a] x, float[b] w"),
            "of a symbolic size",
        ),
        "wide calls": (_functions(40, 2), "more than 2000000 ops"),
        "deep calls": (_functions(2000, 1), "nested more than 64"),
        "nested loops": (
            _graph(_growing_loops(14) + "y = Identity(r0)", "float[1] x, int64 n"),
            "imported more than 100 times",
        ),
        "splat": (
            _function(f"%c = stablehlo.constant dense<1.5> : {big}\n"
                      f"%y = stablehlo.exponential %c : {big}", big),
            None,
        ),
        "iota": (
            _function(f"%c = stablehlo.iota dim = 0 : {big}\n%y = stablehlo.sqrt %c : {big}", big),
            None,
        ),
        "pad": (
            _function(f"""%c = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
                %z = stablehlo.constant dense<0.0> : {small}
                %y = stablehlo.pad %c, %z, low = [0], high = [0], interior = [{HUGE - 2}]
                  : (tensor<2xf32>, {small}) -> {big}""", big),
            None,
        ),
        "declared elements": (
            _function(f"%y = tensor.empty() : tensor<{HUGE}x{HUGE}xf32>", small),
            "number of elements",
        ),
        "nested whiles": (
            _function(_nested_whiles(14) + "\n%y = arith.addi %w0, %x : i32", "i32",
                      "%x: i32, %p: i1"),
            "imported more than 100 times",
        ),
    }  # fmt: skip
