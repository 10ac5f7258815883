import re

import pytest

from eyas.compiler.ir.location import NamedLocation
from eyas.compiler.ir.text import parse_module
from eyas.compiler.ir.verifier import verify
from eyas.errors import InvalidModelError

BIND = "%s = toy.effect : tensor<i64>\n size.bind %s {symbol = #size<k>}"


def function(body):
    return f"func.func @f(%x: tensor<2x3xf32>, %y: tensor<{{n}}xf32>) {{\n{body}\nreturn\n}}"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("%a = graph.reshape : tensor<6xf32>", "expected 1 operands, not 0"),
        ("%a = graph.reshape %x, %x : tensor<6xf32>", "expected 1 operands, not 2"),
        ("graph.reshape %x", "expected 1 results"),
        ("size.bind %x", "attribute 'symbol' must be a size"),
        ("toy.branch ({})", "expected 2 regions"),
        ("%a = graph.transpose %x : tensor<3x2xf32>", "attribute 'permutation' must be a list"),
        ('%a = graph.iota {axis = "0"} : tensor<2xi64>', "attribute 'axis' must be an integer"),
        ("%a = graph.exp %x : tensor<2x3xf64>", "must be tensor<2x3xf32>, not tensor<2x3xf64>"),
        ("%a = graph.add %x, %y : tensor<2x3xf32>", "operand types do not agree"),
        ("%a = graph.exp %x : f32", "operands and results must be tensors"),
        ("%a = graph.reshape %x : tensor<7xf32>", "cannot reshape 6 elements into 7"),
        ("%a = graph.reshape %y : tensor<{n + 1}xf32>", "cannot reshape n elements into n + 1"),
        ("%a = toy.effect : tensor<{k}xf32>", "nothing gives the size 'k' a value"),
        ("toy.effect {a = [{b = #size<min(n, k)>}]}", "nothing gives the size 'k' a value"),
        (f"toy.effect {{a = #size<k>}}\n {BIND}", "nothing gives the size 'k' a value"),
        (f"toy.scope ({{ {BIND} }})\n toy.effect {{a = #size<k>}}", "the size 'k' a value"),
        ("toy.library @l { toy.effect {a = #size<n>} }", "nothing gives the size 'n' a value"),
        ("return", "only the last op may be a return"),
    ],
)
def test_a_malformed_op_is_rejected(body, cause):
    with pytest.raises(InvalidModelError, match=re.escape(cause)):
        parse_module(function(body))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("func.func @f() {}", "the body must end in a return"),
        ("func.func () { return }", "attribute 'sym_name' must be a string"),
        ("func.func @f() { return } func.func @f() { return }", "@f is defined twice"),
        ("func.func @f(%x: tensor<{2 * n}xf32>) { return }", "nothing gives the size 'n' a value"),
        ('func.func @f() attributes {input_names = ["x"]} { return }', "1 names for 0 values"),
    ],
)
def test_a_malformed_function_is_rejected(text, cause):
    with pytest.raises(InvalidModelError, match=re.escape(cause)):
        parse_module(text)


def test_sizes_get_values_from_arguments_the_workload_and_binding():
    module = parse_module(f"""
        func.func @f(%x: tensor<{{n}}x{{2 * n}}xf32>) attributes {{workload = [#size<w>]}} {{
          {BIND}
          toy.scope ({{ toy.effect {{a = #size<n + w + k>}} }})
          return
        }}""")
    assert list(map(str, module.functions[0].region_symbols())) == ["w", "n"]


@pytest.fixture
def module():
    return parse_module(
        function("""
            %a = toy.pure %x : f32
            toy.effect %a
            toy.scope ({ %b = toy.pure %a : f32 })
            toy.library @l { toy.effect }""")
    )


def assert_undefined_at(module, op):
    op.location = NamedLocation("node 'culprit'")
    with pytest.raises(InvalidModelError) as raised:
        verify(module)
    cause = "an operand is used where it is not defined"
    assert str(raised.value) == f"node 'culprit': {cause} (in {op.name})"


def test_a_use_before_the_definition_is_rejected(module):
    body = module.functions[0].body
    definition, use = body.ops()[:2]
    body.insert(use, before=definition)
    assert_undefined_at(module, use)


def test_a_use_of_an_erased_op_is_rejected(module):
    definition, use = module.functions[0].body.ops()[:2]
    definition.erase()
    assert_undefined_at(module, use)


def test_a_value_does_not_leave_its_region(module):
    body = module.functions[0].body
    body.last.set_operands(body.ops()[2].regions[0].first.results)
    assert_undefined_at(module, body.last)


def test_a_value_does_not_enter_an_isolated_op(module):
    definition, _, _, library, _ = module.functions[0].body.ops()
    library.body.first.set_operands(definition.results)
    assert_undefined_at(module, library.body.first)
