"""scf and cf.assert, around linalg ops and inside their bodies."""

import numpy as np
import pytest
from support.linalg import assert_computes, compiled, function, generic, numbers

from eyas.errors import CheckError

CONSTANTS = "\n".join(f"%c{i} = arith.constant {i} : index" for i in range(5)) + "\n"
COLLATZ = """
    %last, %steps = scf.while (%n = %x, %k = %c0) : (index, index) -> (index, index) {
        %more = arith.cmpi sgt, %n, %c1 : index
        %next = arith.addi %k, %c1 : index
        scf.condition(%more) %n, %next : index, index
    } do {
    ^bb0(%n: index, %k: index):
        %rest = arith.remui %n, %c2 : index
        %odd = arith.cmpi eq, %rest, %c1 : index
        %m = scf.if %odd -> index {
            %triple = arith.muli %n, %c3 : index
            %up = arith.addi %triple, %c1 : index
            scf.yield %up : index
        } else {
            %down = arith.divui %n, %c2 : index
            scf.yield %down : index
        }
        scf.yield %m, %k : index, index
    }
    %count = arith.index_cast %steps : index to i64"""
COLLATZ_LENGTHS = {1: 1, 6: 9, 7: 17, 27: 112}


def test_a_loop_over_tiles_with_a_short_last_one():
    body = """
        %n = tensor.dim %a, %c0 : !a
        %r0 = scf.for %i = %c0 to %n step %c4 iter_args(%t = %a) -> !a {
            %size = affine.min affine_map<(i)[n] -> (4, n - i)>(%i)[%n]
            %s = tensor.extract_slice %t[%i] [%size] [1] : !a to !a
            %q = arith.mulf %s, %s : !a
            %u = tensor.insert_slice %q into %t[%i] [%size] [1] : !a into !a
            scf.yield %u : !a
        }"""
    model = compiled(function(CONSTANTS + body, ["tensor<?xf32>"], ["tensor<?xf32>"]))
    for a in map(numbers, (0, 3, 8, 10)):
        np.testing.assert_array_equal(model(a), a * a)


def test_a_carried_tensor_may_grow():
    body = """
        %r0 = scf.for %i = %c1 to %c4 step %c2 iter_args(%t = %a) -> !a {
            %u = tensor.concat dim(0) %t, %t : (!a, !a) -> !a
            scf.yield %u : !a
        }"""
    model = compiled(function(CONSTANTS + body, ["tensor<?xf32>"], ["tensor<?xf32>"]))
    np.testing.assert_array_equal(model(numbers(3)), np.tile(numbers(3), 4))


def test_a_narrow_counter_wraps():
    body = """
        %zero = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        %five = arith.constant 5 : i32
        %large = arith.constant 1500000000 : i32
        %r0 = scf.for %i = %zero to %five step %one iter_args(%t = %a) -> !a : i32 {
            %p = arith.muli %i, %large : i32
            %q = arith.divsi %p, %five : i32
            %j = arith.index_cast %i : i32 to index
            %u = tensor.insert %q into %t[%j] : !a
            scf.yield %u : !a
        }"""
    i = np.arange(5, dtype=np.int32)
    assert_computes(body, [i], np.trunc(i * 1500000000 / 5).astype(np.int32))


def test_a_truncated_index_wraps():
    body = """
        %large = arith.constant 1500000000 : index
        %zero = arith.constant 0 : i32
        %r0 = scf.for %i = %c0 to %c4 step %c1 iter_args(%t = %a) -> !a {
            %p = arith.muli %i, %large : index
            %q = arith.index_cast %p : index to i32
            %n = arith.cmpi slt, %q, %zero : i32
            %u = tensor.insert %n into %t[%i] : !a
            scf.yield %u : !a
        }"""
    assert_computes(CONSTANTS + body, [np.zeros(4, bool)], np.array([False, False, True, False]))


def test_forall_writes_every_tile():
    a = numbers(4, 6)
    body = """
        %r0 = scf.forall (%i, %j) = (0, 3) to (4, 6) step (2, 1) shared_outs(%t = %a) -> (!a) {
            %s = tensor.extract_slice %a[%i, %j] [2, 1] [1, 1] : !a to tensor<2xf32>
            %n = arith.negf %s : tensor<2xf32>
            scf.forall.in_parallel {
                tensor.parallel_insert_slice %n into %t[%i, %j] [2, 1] [1, 1]
                    : tensor<2xf32> into !a
            }
        }"""
    assert_computes(body, [a], np.hstack([a[:, :3], -a[:, 3:]]))
    assert_computes(body.replace("to (4, 6)", "to (4, 3)"), [a], a)


def test_while_and_if_on_scalars():
    body = f"{CONSTANTS} %x = arith.index_cast %a : i64 to index {COLLATZ}".replace("%count", "%r0")
    model = compiled(function(body, ["i64"], ["i64"]))
    assert {n: int(model(np.array(n))) for n in COLLATZ_LENGTHS} == COLLATZ_LENGTHS


def test_each_point_of_a_body_loops_for_itself():
    body = f"""%v: i64, %u: i64 |
        %x = arith.index_cast %v : i64 to index {COLLATZ}
        linalg.yield %count : i64"""
    starts, lengths = np.array(list(COLLATZ_LENGTHS.items())).T
    assert_computes(CONSTANTS + generic("i: i | i", "a", "a", body), [starts], lengths)


def test_loop_bounds_that_differ_between_points():
    a = numbers(7)
    body = """%u: f32 |
        %end = linalg.index 0 : index
        %s = scf.for %j = %c0 to %end step %c1 iter_args(%t = %u) -> f32 {
            %x = tensor.extract %a[%j] : !a
            %v = arith.addf %t, %x : f32
            scf.yield %v : f32
        }
        linalg.yield %s : f32"""
    assert_computes(CONSTANTS + generic("i: i", "", "a", body), [a], np.cumsum(a))


def test_switch():
    body = """
        %r0 = scf.index_switch %a -> index
        case 7 { scf.yield %c1 : index }
        case -2 { scf.yield %c2 : index }
        default { scf.yield %c4 : index }"""
    model = compiled(function(CONSTANTS + body, ["index"], ["index"]))
    assert [int(model(np.array(n))) for n in (7, -2, 0, 1)] == [1, 2, 4, 4]


def test_an_assertion_holds_only_where_it_is_reached():
    body = """%x: f32, %u: f32 |
        %small = arith.cmpf olt, %x, %u : f32
        scf.if %small {
            %zero = arith.constant 0.0 : f32
            %positive = arith.cmpf ogt, %x, %zero : f32
            cf.assert %positive, "{x} is not positive"
        }
        linalg.yield %x : f32"""
    type = "tensor<2xf32>"
    model = compiled(function(generic("i: i | i", "a", "b", body), [type, type], [type]))
    a = np.array([1, -1], "f")
    np.testing.assert_array_equal(model(a, np.array([2, -2], "f")), a)
    with pytest.raises(CheckError, match=r"\{x\} is not positive"):
        model(a, np.array([2, 2], "f"))
