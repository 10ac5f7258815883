"""Branches, loops and sequences, compiled once and run at several sizes against ONNX Runtime."""

import numpy as np
import pytest
from support.onnx_models import import_main, parse_model, run_onnxruntime
from support.programs import as_list, assert_close

import eyas
from eyas.compiler.frontends.specialization import ShapesNeededError
from eyas.compiler.graph import ops
from eyas.errors import CheckError, UnsupportedModelError


def rows(count, width=3):
    return np.random.default_rng(count).standard_normal((count, width)).astype(np.float32)


def assert_agrees(text, *calls, opset=20):
    model = parse_model(text, opset)
    compiled = eyas.compile(model, cache=False)
    for call in calls:
        arguments = {
            info.name: np.asarray(x) for info, x in zip(model.graph.input, call, strict=True)
        }
        results = as_list(compiled(**arguments))
        for result, expected in zip(results, run_onnxruntime(model, arguments), strict=True):
            assert_close(result, expected, 1e-5)
    return compiled


COUNTED = """g (float[n, 3] x, int64 trips, bool go) => (float[n, 3] last, float[?, n, 3] all) {
  last, all = Loop(trips, go, x) <body = b (int64 i, bool c, float[n, 3] s)
      => (bool c2, float[n, 3] t, float[n, 3] u) {
    c2 = Identity(c)  f = Cast<to = 1>(i)  p = Mul(x, f)  t = Add(s, p)  u = Neg(t)
  }>
}"""


def test_a_counted_loop_writes_its_outputs_in_place():
    compiled = assert_agrees(COUNTED, (rows(2), 5, True), (rows(7), 1, True))
    assert not any(isinstance(op, ops.Concat) for op in import_main(parse_model(COUNTED)).walk())
    for trips, go in (0, True), (-3, True), (2**63 - 1, False):
        last, everything = compiled(rows(2), np.array(trips), np.array(go))
        assert (last.tolist(), everything.shape) == (rows(2).tolist(), (0, 2, 3))


def test_a_condition_ends_a_loop_whose_carried_value_grows():
    text = """g (float[n, 3] x, float limit) => (float[?, 3] last, float[?] totals) {
      most = Constant<value_int = 9223372036854775807>()  go = Constant<value = bool {1}>()
      last, totals = Loop(most, go, x) <body = b (int64 i, bool c, float[?, 3] s)
          => (bool c2, float[?, 3] t, float total) {
        t = Concat<axis = 0>(s, x)  total = ReduceL1<keepdims = 0>(t)  c2 = Less(total, limit)
      }>
    }"""
    assert_agrees(text, (rows(2), np.float32(40)), (rows(5), np.float32(0)))


def test_a_loop_that_a_condition_ends_collects_its_outputs_without_appending():
    text = """g (float[n, 3] x, int64 stop, int64 most) => (float[n, 3] last, float[?, n, 3] all,
                                                          int64[?] steps) {
      go = Constant<value = bool {1}>()
      last, all, steps = Loop(most, go, x) <body = b (int64 i, bool c, float[n, 3] s)
          => (bool c2, float[n, 3] t, float[n, 3] u, int64 j) {
        t = Add(s, x)  u = Neg(t)  j = Identity(i)  c2 = Less(i, stop)
      }>
    }"""
    # The room for outputs is full after 1, 3, 7 and 15 iterations.
    ended = [(rows(2), stop, 2**63 - 1) for stop in (*range(9), 14, 15, 100)]
    assert_agrees(text, *ended, *((rows(5), 100, most) for most in (1, 2, 3, 4, 7, 8)))
    assert not any(isinstance(op, ops.Concat) for op in import_main(parse_model(text)).walk())


def test_a_loop_without_an_end_is_refused():
    text = """g (float x) => (float y) {
      y = Loop("", "", x) <body = b (int64 i, bool c, float s) => (bool c, float t) { t = Neg(s) }>
    }"""
    with pytest.raises(UnsupportedModelError, match="no condition ends it"):
        import_main(parse_model(text))


def test_branches_inside_a_loop_give_different_sizes():
    text = """g (float[n, 3] x, int64 trips) => (float[?, 3] y) {
      y = Loop(trips, "", x) <body = b (int64 i, bool c, float[?, 3] s)
          => (bool c2, float[?, 3] t) {
        c2 = Identity(c)  two = Constant<value_int = 2>()  r = Mod(i, two)  odd = Cast<to = 9>(r)
        t = If(odd) <then_branch = a () => (float[?, 3] p) { p = Concat<axis = 0>(s, x) },
                     else_branch = e () => (float[?, 3] q) { q = Tanh(s) }>
      }>
    }"""
    assert_agrees(text, (rows(2), 5), (rows(3), 0))


def test_a_branch_that_does_not_fit_fails_only_the_call_that_takes_it():
    text = """g (float[2, 3] x, bool c) => (float[2, 3] y) {
      y = If(c) <then_branch = a () => (float[2, 3] p) { p = MatMul(x, x) },
                 else_branch = e () => (float[2, 3] q) { q = Neg(x) }>
    }"""
    compiled = eyas.compile(parse_model(text), cache=False)
    assert_close(compiled(rows(2), np.array(False)), -rows(2))
    with pytest.raises(
        CheckError, match=r"node 'p' \(MatMul\).*rows of 3 elements by columns of 2"
    ):
        compiled(rows(2), np.array(True))


def test_a_size_that_decides_a_rank_is_asked_for():
    text = """g (float[n] x) => (float y) {
      n = Size(x)  one = Constant<value_int = 1>()  c = Equal(n, one)
      y = If(c) <then_branch = a () => (float p) { p = ReduceSum<keepdims = 0>(x) },
                 else_branch = e () => (float[n] q) { q = Identity(x) }>
    }"""
    with pytest.raises(ShapesNeededError, match=r"decides a rank.*'x'"):
        import_main(parse_model(text))


def test_scan_follows_its_axes_and_directions():
    text = """g (float[3] s, float[n, 3] x, float[3, n] z) => (float[3] t, float[3, n] y) {
      t, y = Scan(s, x, z) <num_scan_inputs = 2, scan_input_axes = [0, -1],
          scan_input_directions = [1, 0], scan_output_axes = [1], scan_output_directions = [1],
          body = b (float[3] a, float[3] p, float[3] q) => (float[3] c, float[3] d) {
        m = Mul(a, p)  c = Add(m, q)  d = Identity(c)
      }>
    }"""
    assert_agrees(text, *((rows(1)[0], rows(n), rows(3, n)) for n in (1, 6)))


def test_scan_8_takes_a_length_for_each_member_of_the_batch():
    text = """g (int64[2] lengths, float[2, 3] s, float[2, 4, 3] x)
        => (float[2, 3] t, float[2, 4, 3] y) {
      t, y = Scan(lengths, s, x) <num_scan_inputs = 1, directions = [1],
          body = b (float[3] a, float[3] p) => (float[3] c, float[3] d) {
        c = Add(a, p)  d = Neg(c)
      }>
    }"""
    assert_agrees(text, ([4, 2], rows(2), rows(8).reshape(2, 4, 3)), opset=8)


def test_a_sequence_of_known_length_needs_no_loop():
    text = """g (float[n, 5] x) => (float[n, ?] y, int64 count) {
      two = Constant<value_int = 2>()  first = Constant<value_int = -3>()
      zero = Constant<value_int = 0>()
      parts = SplitToSequence<axis = 1>(x, two)  last = SequenceAt(parts, two)
      fewer = SequenceErase(parts, first)  more = SequenceInsert(fewer, last, zero)
      y = ConcatFromSequence<axis = -1>(more)  count = SequenceLength(more)
    }"""
    assert_agrees(text, (rows(2, 5),))


def test_a_split_into_ones_gives_elements_of_a_known_shape():
    text = """g (float[n, 3] x, int64[n] like) => (float[3] dropped, float[1, 3] kept) {
      one = Constant<value_int = 1>()  count = Shape(like)
      ones = ConstantOfShape<value = int64[1] {1}>(count)
      p = SplitToSequence<keepdims = 0>(x, one)  dropped = SequenceAt(p, one)
      q = SplitToSequence<keepdims = 0>(x, ones)  kept = SequenceAt(q, one)
    }"""
    compiled = assert_agrees(text, (rows(4), [0] * 4))
    assert [tuple(output.shape) for output in compiled.outputs] == [(3,), (1, 3)]


REPEATED = """g (float[n, 3] x, int64[n] counts) => (float[?, ?] y) {
  parts = SplitToSequence(x)  trips = SequenceLength(parts)  none = SequenceEmpty()
  all = Loop(trips, "", none) <body = b (int64 i, bool c, seq(float[?, 3]) s)
      => (bool c2, seq(float[?, 3]) t) {
    c2 = Identity(c)  row = SequenceAt(parts, i)  count = Gather(counts, i)
    axes = Constant<value_ints = [0]>()  listed = Unsqueeze(count, axes)
    one = Constant<value_ints = [1]>()  shape = Concat<axis = 0>(listed, one)
    block = Expand(row, shape)  t = SequenceInsert(s, block)
  }>
  y = ConcatFromSequence<axis = AXIS>(all)
}"""


def test_a_loop_collects_tensors_of_different_sizes():
    assert_agrees(REPEATED.replace("AXIS", "0"), (rows(4), [2, 0, 3, 1]), (rows(1), [1]))


def test_joining_tensors_that_do_not_fit_fails_the_call():
    compiled = assert_agrees(REPEATED.replace("AXIS", "1"), (rows(3), [2, 2, 2]))
    with pytest.raises(CheckError, match="axis 0 has the sizes 1 and 2"):
        compiled(rows(2), np.array([2, 1]))


def test_positions_in_a_sequence_may_come_from_data():
    text = """g (float[n, 3] x, int64[k] sizes, int64 at)
        => (float[?, 3] picked, float[?, 3] rest) {
      parts = SplitToSequence(x, sizes)  picked = SequenceAt(parts, at)
      others = SequenceErase(parts, at)  zero = Constant<value_int = 0>()
      moved = SequenceInsert(others, picked, zero)  rest = ConcatFromSequence<axis = 0>(moved)
    }"""
    compiled = assert_agrees(text, (rows(6), [1, 3, 2], -2), (rows(4), [3, 1], 1))
    with pytest.raises(CheckError, match="position 2 is out of range for a sequence of length 2"):
        compiled(rows(4), np.array([3, 1]), np.array(2))


def test_sequence_map_applies_its_body_to_each_element():
    text = """g (float[n, 3] x, int64 chunk) => (float[?, 3] y) {
      parts = SplitToSequence(x, chunk)
      mapped = SequenceMap(parts) <body = b (float[?, 3] p) => (float[?, 3] q) {
        q = Softmax<axis = 0>(p)
      }>
      y = ConcatFromSequence<axis = 0>(mapped)
    }"""
    assert_agrees(text, (rows(7), 3), (rows(2), 5))


def test_branches_decide_whether_an_optional_is_there():
    text = """g (float[n, 3] x, bool c) => (bool there, float[n, 3] y) {
      maybe = If(c) <then_branch = a () => (optional(float[n, 3]) p) { p = Optional(x) },
          else_branch = e () => (optional(float[n, 3]) q) {
        q = Optional<type: type_proto = float[n, 3]>()
      }>
      there = OptionalHasElement(maybe)
      y = If(there) <then_branch = a () => (float[n, 3] r) { r = OptionalGetElement(maybe) },
          else_branch = e () => (float[n, 3] s) { s = Neg(x) }>
    }"""
    assert_agrees(text, (rows(2), True), (rows(3), False))


def test_a_sequence_cannot_be_a_result():
    model = parse_model("g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x, x) }")
    with pytest.raises(UnsupportedModelError, match="output 'y' is a sequence"):
        import_main(model)
