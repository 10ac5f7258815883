"""Finds the weights inside a serialised model, so that they can stay in the file.

The protobuf library would copy each one twice: once to parse it, and once to hand it out.
"""

from collections.abc import Iterator
from typing import Final

import onnx

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_GRAPH: Final = onnx.ModelProto.GRAPH_FIELD_NUMBER << 3 | _DELIMITED
_INITIALIZER: Final = onnx.GraphProto.INITIALIZER_FIELD_NUMBER << 3 | _DELIMITED
_RAW_DATA: Final = onnx.TensorProto.RAW_DATA_FIELD_NUMBER << 3 | _DELIMITED


def split_weights(model: memoryview) -> tuple[bytes, dict[int, memoryview]]:
    """The model less its initialisers' raw data, and that data by the initialiser's position.

    Raises ValueError if the bytes are not a protobuf message.
    """
    weights: dict[int, memoryview] = {}
    position = -1

    def without_weights(message: memoryview, path: tuple[int, ...]) -> bytes:
        nonlocal position
        kept: list[bytes | memoryview] = []
        for key, whole, payload in _fields(message):
            if key != path[0]:
                kept.append(whole)
            elif len(path) == 1:
                weights[position] = payload
            else:
                position += key == _INITIALIZER
                inner = without_weights(payload, path[1:])
                kept += [_encode_varint(key), _encode_varint(len(inner)), inner]
        return b"".join(kept)

    return without_weights(model, (_GRAPH, _INITIALIZER, _RAW_DATA)), weights


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's key, all of its bytes, and its payload."""
    start = 0
    while start < len(message):
        key, body = _decode_varint(message, start)
        if key < 8 or key & 7 not in (_VARINT, _DELIMITED, _FIXED32, _FIXED64):
            raise ValueError("not a field")
        if key & 7 == _VARINT:
            end = _decode_varint(message, body)[1]
        elif key & 7 == _DELIMITED:
            length, body = _decode_varint(message, body)
            end = body + length
        else:
            end = body + (4 if key & 7 == _FIXED32 else 8)
        if end > len(message):
            raise ValueError("a field is cut short")
        yield key, message[start:end], message[body:end]
        start = end


def _decode_varint(data: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise ValueError("a number is cut short")


def _encode_varint(value: int) -> bytes:
    return (
        bytes([value])
        if value < 0x80
        else bytes([value & 0x7F | 0x80]) + _encode_varint(value >> 7)
    )
