"""A conversion that loses nothing is made. Any other is refused, but for rounding f64."""

import array
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import eyas
from eyas.format.dtypes import DType
from eyas.runtime.signature import TensorSpec


def converted(value, dtype):
    result = TensorSpec("x", np.dtype(dtype), ()).convert(value)
    assert type(result) is np.ndarray and result.dtype == dtype
    assert result.flags.c_contiguous and result.flags.aligned
    return result.tolist()


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (3, "float32", 3),
        (2.0, "int8", 2),
        (True, "float32", 1),
        (np.uint8(1), "bool", True),
        (0.1, "float32", float(np.float32(0.1))),
        ([], "int64", []),
        (range(3), "int32", [0, 1, 2]),
        (array.array("h", [1, -2]), "int64", [1, -2]),
        ([np.int8([1]), (2,)], "uint16", [[1], [2]]),
        (np.broadcast_to(np.float32(7), (2, 1)), "float32", [[7], [7]]),
        (np.frombuffer(b"\1\2", np.uint8), "uint8", [1, 2]),
        (np.array([0.1], ">f8"), "float16", [float(np.float16(0.1))]),
        (np.array([1, 2], "i1,i4")["f1"], "int32", [1, 2]),
        (np.ma.array([1, 2], mask=False), "int32", [1, 2]),
        (np.array([1.5 + 0j]), "float32", [1.5]),
        (np.longdouble([1.5]), "float32", [1.5]),
        ([2**64 - 1, 1], "uint64", [2**64 - 1, 1]),
        ([2**53 + 1, 2.0], "int64", [2**53 + 1, 2]),
        (2**70, "float32", 2.0**70),
        (np.array([1, 0.1, np.int8(2)], object), "float32", [1, float(np.float32(0.1)), 2]),
        ([Fraction(1, 2), Decimal(3)], "float32", [0.5, 3]),
    ],
)
def test_what_loses_nothing_is_converted(value, dtype, expected):
    assert converted(value, dtype) == expected


@pytest.mark.parametrize(
    ("value", "dtype", "cause"),
    [
        (np.ma.array([1, 2], mask=[0, 1]), "int64", "has masked elements"),
        (np.ma.masked, "float64", "has masked elements"),
        (2, "bool", "would change 2"),
        (-1, "uint64", "would change -1"),
        (2**63, "int64", f"would change {2**63}"),
        (2.0**63, "int64", "would change 9.2"),
        (2**63 - 1, "float64", f"would change {2**63 - 1}"),
        (2**24 + 1, "float32", "would change 16777217"),
        (2**64, "uint64", f"would change {2**64}"),
        (2**70 + 1, "float64", f"would change {2**70 + 1}"),
        (10**400, "float64", "would change 1000"),
        ([2**63 + 1, -1], "int64", f"would change {2**63 + 1}"),
        (np.nan, "int32", "would change nan"),
        (np.float32(0.1), "float16", "would change 0.1"),
        (np.complex128(0.1), "complex64", "would change"),
        (np.complex64(complex(np.nan, 1)), "float32", "would change"),
        (Fraction(1, 3), "float64", "would change 1/3"),
        (None, "float32", "would change None"),
        (np.array(["1"], object), "int32", "would change 1"),
        ("1", "int32", "must be int32, not str"),
        (np.timedelta64(1, "s"), "int64", "must be int64, not timedelta"),
    ],
)
def test_what_loses_information_is_refused(value, dtype, cause):
    with pytest.raises(eyas.ArgumentError, match=f"input 'x' .*{cause}"):
        converted(value, dtype)


@pytest.mark.parametrize("source", DType)
def test_between_any_two_types_a_value_is_kept_or_refused(source):
    with np.errstate(all="ignore"):
        values = np.array([1, 0, -1, 0.5, 7, 200, 2**31, np.inf, np.nan]).astype(source.numpy)
    for target in DType:
        assert converted(values[:1], target.numpy) == [1]
        if source is DType.F64 and target.is_float:
            continue
        for value in values:
            try:
                result = converted(value, target.numpy)
            except eyas.ArgumentError:
                continue
            assert result == value.item() or (result != result and value != value), target


def test_a_view_too_large_to_copy_is_an_error():
    with pytest.raises(eyas.OutOfMemoryError, match="cannot copy input 'x'"):
        converted(np.broadcast_to(np.float32(0), (1 << 58,)), "float32")
