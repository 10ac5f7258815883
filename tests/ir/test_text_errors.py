import random
import re

import pytest

from eyas.compiler.ir.text import parse_module, print_op
from eyas.compiler.limits import MAX_NESTING
from eyas.errors import InvalidModelError


def error_of(text):
    with pytest.raises(InvalidModelError) as raised:
        parse_module(text, "m.mlir")
    return str(raised.value)


def assert_refused(marked, cause):
    """`marked` is one line, with a `|` in front of the place that the error must point at."""
    column, text = marked.index("|"), marked.replace("|", "")
    assert error_of(text) == f"m.mlir:1:{column + 1}: {cause}\n{text}\n{' ' * column}^"


@pytest.mark.parametrize(
    ("marked", "cause"),
    [
        ("|graph.transpoze", "unknown op 'graph.transpoze'; did you mean graph.transpose?"),
        ("|grph.transpose", "unknown op 'grph.transpose'; did you mean graph.transpose?"),
        ('|"graph.qqqq"() : () -> ()', "unknown op 'graph.qqqq'"),
        ("|}", "expected an op, found '}'"),
        ("module { toy.effect|", "expected '}', found the end of the text"),
        ("|%a toy.pure", "expected result names, then '=', found '%a'"),
        ("%a = toy.pure : i8 toy.effect %a, |%b", "%b is not defined here"),
        ("%a = toy.pure |%a : i8", "%a is not defined here"),
        ("toy.scope ({ %a = toy.pure : i8 }) toy.effect |%a", "%a is not defined here"),
        ("%a = toy.pure : i8 module { toy.effect |%a }", "%a is not defined here"),
        ("%a = toy.pure : i8 |%a = toy.pure : i8", "%a is defined twice"),
        ("func.func @f(%a: i8, |%a: i8) {}", "%a is defined twice"),
        ("|%a, %b = toy.pure : i8", "2 results are named, but 1 typed"),
        ("toy.scope ({ toy.effect |^bb1: })", "a region has only one block"),
        ("toy.effect {a = 1 |b = 2}", "expected ',' or '}', found 'b'"),
        ("toy.effect {a = 1, |a = 2}", 'the key "a" is given twice'),
        ('toy.global @a |{sym_name = "b"}', "the attribute 'sym_name' is given twice"),
        ("func.func @f() |-> i8 { return }", "the returned values have the types (), not (i8)"),
        ("func.func @f(%a: i8) { return %a : |i4 }", "the operands have the types (i8), not (i4)"),
        ('"toy.pure"() : |(i8) -> ()', "the operands have the types (), not (i8)"),
        ('|toy.scope loc("elsewhere")', "expected 1 regions (in toy.scope)"),
        ("toy.effect loc(|#a)", "#a is not defined"),
        ("#a = loc(fused[|#a])", "#a is defined in terms of itself"),
        ("#a = loc(unknown) |#a = loc(unknown)", "#a is defined twice"),
        ("toy.effect loc(|here)", "expected a location, found 'here'"),
    ],
)
def test_mistakes_in_ops(marked, cause):
    assert_refused(marked, cause)


@pytest.mark.parametrize(
    ("marked", "cause"),
    [
        ("|yes", "expected an attribute, found 'yes'"),
        ('|"open', "the string does not end on this line"),
        (r'"a|\q"', r"unknown escape in a string; use \n, \t, \", \\, or two hex digits"),
        (r'|"\FF"', "the escapes in the string are not UTF-8"),
        ("|1.5 : i32", "'1.5' is not a value of type i32"),
        ("tensor<2x|f31>", "unknown element type 'f31'"),
        ("tensor<|?xf32>", "a dynamic size needs a name, as in tensor<{n}xf32>"),
        ("tensor<|{1 - 2}xf32>", f"the size -1 is not between 0 and {2**48}"),
        ("#size<n + |>", "expected a size, found '>'"),
        ("#size<|floordiv(n)>", "floordiv takes 2 operands, not 1"),
        ("#size<|abs(n)>", "unknown function 'abs'; a size may call floordiv, min, max, broadcast"),
        ("dense<[1, |256]> : tensor<2xi8>", "'256' does not fit in i8"),
        ("dense<|-1> : tensor<ui8>", "'-1' does not fit in ui8"),
        ("dense<|2> : tensor<i1>", "'2' is not a value of type i1"),
        ("dense<|nan> : tensor<f32>", "'nan' is not a value of type f32"),
        ("dense<|0x10000> : tensor<f16>", "'0x10000' has more bits than f16"),
        ("dense<|[1]> : tensor<3xi8>", "tensor<3xi8> has 3 elements, not 1"),
        ("dense<|> : tensor<i8>", "tensor<i8> has 1 elements, not 0"),
        ("dense<|[[1], [2]]> : tensor<2xi8>", "the lists do not have the shape of tensor<2xi8>"),
        ("dense<|[1 2]> : tensor<2xi8>", "the lists do not have the shape of tensor<2xi8>"),
        ("dense<|1.0> : tensor<complex<f32>>", "expected complex numbers, such as (1.0, 0.0)"),
        ('dense<|"0x010203"> : tensor<2xi16>', "tensor<2xi16> takes 4 bytes, not 3"),
        ('dense<|"0x1">', 'expected "0x", then two hex digits for each byte, then a quote'),
        ("dense<1> : |i8", "a constant needs a tensor type with fixed sizes, not i8"),
    ],
)
def test_mistakes_in_attributes(marked, cause):
    assert_refused(f"toy.effect {{a = {marked}}}", cause)


def test_lines_and_columns_ignore_a_bom_and_carriage_returns():
    message = error_of("\ufefftoy.effect\r\n\ttoy.effect %a\r\ntoy.effect")
    assert message == "m.mlir:2:13: %a is not defined here\n toy.effect %a\n            ^"


def test_only_the_nearby_part_of_a_long_line_is_shown():
    _, line, caret = error_of("toy.effect " * 1000 + "?" + " toy.effect" * 1000).splitlines()
    assert len(line) < 300 and line[len(caret) - 1] == "?"


def attribute(text):
    return f"module attributes {{a = {text}}} {{}}"


def aliases(numbers, template):
    return "".join(f"\n#a{i + 1} = loc({template.replace('#', f'#a{i}')})" for i in numbers)


NESTED = {
    "regions": lambda n: "toy.scope ({" * n + "})" * n,
    "functions": lambda n: "func.func @f() {" * n + " return }" * n,
    "lists": lambda n: attribute("[" * n + "]" * n),
    "dictionaries": lambda n: attribute("{a = " * n + "1" + "}" * n),
    "parentheses": lambda n: attribute(f"#size<{'(' * n}1{')' * n}>"),
    "signs": lambda n: attribute(f"#size<{'-' * n}1>"),
    "calls": lambda n: attribute(f"#size<{'min(1, ' * n}1{')' * n}>"),
    "divisions": lambda n: attribute(f"#size<a{' // b' * n}>"),
    "locations": lambda n: attribute(f"loc({'fused[' * n}{']' * n})"),
    "earlier aliases": lambda n: "#a0 = loc(unknown)" + aliases(range(n), '"x"(#)'),
    "later aliases": lambda n: aliases(reversed(range(n)), "#") + "\n#a0 = loc(unknown)",
}


@pytest.mark.parametrize("nested", NESTED.values(), ids=NESTED)
def test_nesting_has_a_limit(nested):
    assert print_op(parse_module(nested(MAX_NESTING - 1))).startswith("module")
    for depth in MAX_NESTING + 1, 5000:
        assert f"nested more than {MAX_NESTING} levels deep" in error_of(nested(depth))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (attribute(f"#size<{' * '.join(f'(a{i} + b{i})' for i in range(40))}>"), "multiplied out"),
        (attribute(f"#size<a{''.join(f' % b{i}' for i in range(40))}>"), "multiplied out"),
        (attribute(f"#size<a{f' * {10**70}' * 60}>"), "more than 256 bits"),
        (attribute(f"#size<min({', '.join(f'a{i}' for i in range(999))})>"), "at most 64 operands"),
        (attribute("9" * 5000), "too many digits"),
        (attribute(f"tensor<{'1x' * 65}f32>"), "at most 64 axes"),
        (attribute(f"dense<0> : tensor<{2**40}x{2**40}xi8>"), "is too large"),
        (attribute(f"dense<[0, 1]> : tensor<{2**40}xi8>"), f"has {2**40} elements, not 2"),
        (attribute(f'dense<"0x0001"> : tensor<{2**40}xi1>'), f"takes {2**40} bytes, not 2"),
        (f"%a:{2**40} = toy.pure : i8", f"{2**40} results are named"),
        ("#a0 = loc(unknown)" + aliases(range(40), "fused[#, #]"), "more than 100000 parts"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_short_text_cannot_ask_for_something_huge(text, cause):
    assert cause in error_of(text)


SAMPLE = r"""
#file = loc("a\n.py":1:2)
module @m attributes {a = [1.5 : f16, @"x y", !a.b, dense<"0x0102"> : tensor<2xi8>]} {
  func.func @f(%x: tensor<{n}x2xf32>) -> tensor<2x{n}xf32> attributes {input_names = ["x"]} {
    %c = graph.constant {value = dense<[[1.0], [0x7F]]> : tensor<2x1xf32>} : tensor<2x1xf32>
    %a = "graph.transpose"(%x) <{permutation = [1, 0]}> : (tensor<{n}x2xf32>) -> tensor<2x{n}xf32>
    %b = graph.broadcast %c : tensor<2x{n}xf32> loc(callsite(#name at #file))
    %r:2 = toy.branch {n = #size<min(n // 2, 3) % 2>} ({ ^bb0(%y: i1): }, {}) : i1, i8
    %s = graph.add %a, %b : tensor<2x{n}xf32>
    return %s : tensor<2x{n}xf32>
  }
}
#name = loc(fused["f"(#file), unknown])
"""


def test_a_damaged_text_parses_or_gets_an_error_with_a_place():
    parse_module(SAMPLE)
    rng = random.Random(0)
    pieces = re.findall(r"\w+|.|\n", SAMPLE)
    for _ in range(1500):
        damaged = list(pieces)
        start = rng.randrange(len(pieces))
        damaged[start : start + rng.choice([0, 1, 1, 3, 999])] = rng.sample(pieces, start % 2)
        try:
            text = print_op(parse_module("".join(damaged), "m.mlir"), debug_info=True)
        except InvalidModelError as error:
            assert re.fullmatch(r"m\.mlir:\d+:\d+: .+\n.*\n *\^", str(error))
        else:
            assert print_op(parse_module(text), debug_info=True) == text
