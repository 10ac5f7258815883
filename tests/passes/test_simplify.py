import pytest
from support.ir import assert_rewrites, assert_unchanged

from eyas.compiler.graph.passes.choose_layouts import choose_layouts
from eyas.compiler.graph.passes.fold_constants import fold_constants
from eyas.compiler.graph.passes.insert_size_checks import insert_size_checks
from eyas.compiler.graph.passes.simplify import simplify


def test_transposes_merge_in_application_order():
    # These permutations do not commute, so composing them backwards fails.
    assert_rewrites(
        simplify,
        before="""
            func.func @f(%x: tensor<2x3x4xf32>) -> tensor<3x4x2xf32> {
              %a = graph.transpose %x {permutation = [1, 0, 2]} : tensor<3x2x4xf32>
              %b = graph.transpose %a {permutation = [0, 2, 1]} : tensor<3x4x2xf32>
              return %b : tensor<3x4x2xf32>
            }""",
        after="""
            func.func @f(%x: tensor<2x3x4xf32>) -> tensor<3x4x2xf32> {
              %b = graph.transpose %x {permutation = [1, 2, 0]} : tensor<3x4x2xf32>
              return %b : tensor<3x4x2xf32>
            }""",
    )


def with_constant(op, number):
    return f"""
        func.func @f(%x: tensor<f32>) -> tensor<f32> {{
          %c = graph.constant {{value = dense<{number}> : tensor<f32>}} : tensor<f32>
          %y = graph.{op} %x, %c : tensor<f32>
          return %y : tensor<f32>
        }}"""


@pytest.mark.parametrize(("op", "number"), [("add", "-0.0"), ("sub", "0.0"), ("mul", "1.0")])
def test_identities_go(op, number):
    after = "func.func @f(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"
    assert_rewrites(simplify, before=with_constant(op, number), after=after)


@pytest.mark.parametrize(("op", "number"), [("add", "0.0"), ("mul", "0.0"), ("div", "3.0")])
def test_what_could_change_a_bit_stays(op, number):
    assert_unchanged(simplify, with_constant(op, number))


def test_division_by_a_power_of_two_multiplies():
    assert_rewrites(
        simplify, before=with_constant("div", "4.0"), after=with_constant("mul", "0.25")
    )


def test_work_moves_under_a_broadcast():
    assert_rewrites(
        simplify,
        before="""
            func.func @f(%x: tensor<1x4xf32>) -> tensor<9x4xf32> {
              %a = graph.broadcast %x : tensor<9x4xf32>
              %b = graph.exp %a : tensor<9x4xf32>
              return %b : tensor<9x4xf32>
            }""",
        after="""
            func.func @f(%x: tensor<1x4xf32>) -> tensor<9x4xf32> {
              %a = graph.exp %x : tensor<1x4xf32>
              %b = graph.broadcast %a : tensor<9x4xf32>
              return %b : tensor<9x4xf32>
            }""",
    )


def gelu_with(divisor):
    return f"""
        func.func @f(%x: tensor<f32>) -> tensor<f32> {{
          %root = graph.constant {{value = dense<{divisor}> : tensor<f32>}} : tensor<f32>
          %one = graph.constant {{value = dense<1.0> : tensor<f32>}} : tensor<f32>
          %half = graph.constant {{value = dense<0.5> : tensor<f32>}} : tensor<f32>
          %a = graph.div %x, %root : tensor<f32>
          %b = graph.erf %a : tensor<f32>
          %c = graph.add %b, %one : tensor<f32>
          %d = graph.mul %x, %c : tensor<f32>
          %e = graph.mul %d, %half : tensor<f32>
          return %e : tensor<f32>
        }}"""


def test_gelu_is_recognised_by_its_structure():
    after = """
        func.func @f(%x: tensor<f32>) -> tensor<f32> {
          %y = graph.gelu %x : tensor<f32>
          return %y : tensor<f32>
        }"""
    assert_rewrites(simplify, before=gelu_with("1.4142135"), after=after)
    assert_unchanged(simplify, gelu_with("1.414"))


def test_folding_does_not_expand_a_huge_broadcast():
    assert_unchanged(
        fold_constants,
        """
        func.func @f() -> tensor<100000x100000xf32> {
          %c = graph.constant {value = dense<2.0> : tensor<1x1xf32>} : tensor<1x1xf32>
          %b = graph.broadcast %c : tensor<100000x100000xf32>
          %s = graph.scan %b {axis = 0, combiner = "add"} : tensor<100000x100000xf32>
          return %s : tensor<100000x100000xf32>
        }""",
    )


def test_a_transpose_sinks_below_the_ops_after_a_pool():
    pool = """graph.reduce_window %x {combiner = "max", dilations = [1], high = [0], low = [0],
              sizes = [2], strides = [2]} : tensor<2x4x3xf32>"""
    assert_rewrites(
        lambda function: (choose_layouts(function), simplify(function)),
        before=f"""
            func.func @f(%x: tensor<2x8x3xf32>) -> tensor<2x3xf32> {{
              %a = {pool}
              %b = graph.transpose %a {{permutation = [0, 2, 1]}} : tensor<2x3x4xf32>
              %c = graph.neg %b : tensor<2x3x4xf32>
              %d = graph.reduce %c {{axes = [2], combiner = "add"}} : tensor<2x3xf32>
              return %d : tensor<2x3xf32>
            }}""",
        after=f"""
            func.func @f(%x: tensor<2x8x3xf32>) -> tensor<2x3xf32> {{
              %a = {pool}
              %c = graph.neg %a : tensor<2x4x3xf32>
              %d = graph.reduce %c {{axes = [1], combiner = "add"}} : tensor<2x3xf32>
              return %d : tensor<2x3xf32>
            }}""",
    )


def test_tokens_that_pass_through_an_image_are_never_turned():
    pool = """graph.reduce_window %IMAGE {combiner = "max", dilations = [1, 1], high = [0, 0],
              low = [0, 0], sizes = [2, 2], strides = [2, 2]} : tensor<2x2x3x5xf32>"""
    assert_rewrites(
        lambda function: (choose_layouts(function), simplify(function)),
        before=f"""
            func.func @f(%x: tensor<2x24x5xf32>) -> tensor<2x6x5xf32> {{
              %a = graph.transpose %x {{permutation = [0, 2, 1]}} : tensor<2x5x24xf32>
              %b = graph.reshape %a : tensor<2x5x4x6xf32>
              %IMAGE = graph.transpose %b {{permutation = [0, 2, 3, 1]}} : tensor<2x4x6x5xf32>
              %c = {pool}
              %d = graph.transpose %c {{permutation = [0, 3, 1, 2]}} : tensor<2x5x2x3xf32>
              %e = graph.reshape %d : tensor<2x5x6xf32>
              %f = graph.transpose %e {{permutation = [0, 2, 1]}} : tensor<2x6x5xf32>
              return %f : tensor<2x6x5xf32>
            }}""",
        after=f"""
            func.func @f(%x: tensor<2x24x5xf32>) -> tensor<2x6x5xf32> {{
              %IMAGE = graph.reshape %x : tensor<2x4x6x5xf32>
              %c = {pool}
              %f = graph.reshape %c : tensor<2x6x5xf32>
              return %f : tensor<2x6x5xf32>
            }}""",
    )


def test_an_assumption_is_checked_once_and_before_its_first_use():
    def function(check):
        return f"""
            func.func @f(%x: tensor<{{n}}xf32>) -> tensor<6xf32> {{
              {check}
              %a = graph.reshape %x : tensor<2x3xf32>
              %b = graph.reshape %x : tensor<6xf32>
              return %b : tensor<6xf32>
            }}"""

    check = """size.require {condition = #size<min(6 - n, n - 6)>, values = [#size<n>, 6],
               message = "cannot reshape {0} elements into {1}"}"""
    assert_rewrites(insert_size_checks, before=function(""), after=function(check))
