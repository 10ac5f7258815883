"""The custom forms of StableHLO and CHLO ops."""

from collections.abc import Mapping
from typing import Any, Final

from eyas.compiler.frontends.mlir.dialects.util import read_constant
from eyas.compiler.frontends.mlir.syntax.attributes import DialectAttribute
from eyas.compiler.frontends.mlir.syntax.parser import CustomForm, Parser, custom_form, terminators
from eyas.compiler.frontends.mlir.syntax.source import Region, SourceOp, SourceValue
from eyas.compiler.frontends.mlir.syntax.types import TupleType
from eyas.compiler.ir.text.scanner import token
from eyas.compiler.ir.text.strings import read_name, read_string
from eyas.compiler.ir.types import TensorType

_LAYOUTS: Final = token(r"(\[[^\]]*+\]\s*+x\s*+\[[^\]]*+\]\s*+->\s*+\[[^\]]*+\])")
_FORMAT: Final = token(r"e(\d{1,9})m(\d{1,9})")

terminators("stablehlo.return")
custom_form("stablehlo.constant", "chlo.constant")(read_constant)


def _read_types(p: Parser, op: SourceOp) -> None:
    """The attributes, then a signature, `types -> types`, or the one type that all values have."""
    scanner = p.scanner
    p.attribute_dictionary(op)
    scanner.expect(":")
    if scanner.peek() == "(":
        return p.signature(op)
    start = scanner.position
    types = scanner.separated(p.types.read)
    if scanner.accept("->"):
        p.check_types(op.operands, types, start)
        return op.set_result_types(p.types.read_list())
    if op.name != "stablehlo.complex":  # It gives only the type of its result.
        p.check_types(
            op.operands, (types + types[-1:] * len(op.operands))[: len(op.operands)], start
        )
    return op.set_result_types(types[-1:])


def _read_value(p: Parser) -> Any:
    scanner = p.scanner
    first = scanner.peek()
    if first == "[":
        scanner.enter()
        items = tuple(scanner.enclosed("[", lambda: _read_value(p), "]"))
        scanner.leave()
        return items
    if first == '"':
        return read_string(scanner)
    if first == "<":
        return DialectAttribute("", scanner.bracketed())
    if first == "#":
        return p.attributes.read()
    if first.isdigit() or first == "-":
        return p.integer()
    word = p.word()
    return {"true": True, "false": False}.get(word, word)


def _read_keywords(p: Parser, op: SourceOp, names: Mapping[str, str]) -> None:
    """`key = value, ...`. `names` has the keys, and the attribute for each."""
    scanner = p.scanner
    while scanner.accept(",") or scanner.peek().isalpha():
        start = scanner.position
        key = p.word()
        if key not in names:
            scanner.fail(f"{op.name} has no '{key[:60]}'", start)
        scanner.expect("=")
        op.attributes[names[key]] = _read_value(p)


def with_keywords(**names: str) -> CustomForm:
    """The form of most ops: `%a, %b, key = value {attributes} : types`."""

    def read(p: Parser, op: SourceOp) -> None:
        op.operands = p.operands()
        if names:
            _read_keywords(p, op, names)
        _read_types(p, op)

    return read


read_plain: Final = with_keywords()

_KEYWORDS: Final[dict[str, dict[str, str]]] = {
    "after_all": {},
    "broadcast": {"sizes": "broadcast_sizes"},
    "broadcast_in_dim": {"dims": "broadcast_dimensions"},
    "cholesky": {"lower": "lower"},
    "concatenate": {"dim": "dimension"},
    "create_token": {},
    "dot": {"precision": "precision_config"},
    "dynamic_broadcast_in_dim": {"dims": "broadcast_dimensions"},
    "dynamic_iota": {"dim": "iota_dimension"},
    "dynamic_pad": {},
    "dynamic_reshape": {},
    "dynamic_slice": {"sizes": "slice_sizes"},
    "dynamic_update_slice": {},
    "einsum": {"config": "einsum_config"},
    "fft": {"type": "fft_type", "length": "fft_length"},
    "get_dimension_size": {"dim": "dimension"},
    "iota": {"dim": "iota_dimension"},
    "pad": {"low": "edge_padding_low", "high": "edge_padding_high", "interior": "interior_padding"},
    "partition_id": {},
    "real_dynamic_slice": {},
    "replica_id": {},
    "reshape": {},
    "reverse": {"dims": "dimensions"},
    "rng_bit_generator": {"algorithm": "rng_algorithm"},
    "set_dimension_size": {"dim": "dimension"},
    "transpose": {"dims": "permutation"},
    "unary_einsum": {"config": "einsum_config"},
}
for _name, _keywords in _KEYWORDS.items():
    custom_form(f"stablehlo.{_name}")(with_keywords(**_keywords))


@custom_form("stablehlo.compare")
def read_compare(p: Parser, op: SourceOp) -> None:
    op.attributes["comparison_direction"] = p.word()
    p.scanner.expect(",")
    op.operands = p.operands()
    if p.scanner.accept(","):
        op.attributes["compare_type"] = p.word()
    _read_types(p, op)


@custom_form("stablehlo.reduce_precision")
def read_reduce_precision(p: Parser, op: SourceOp) -> None:
    op.operands = p.operands()
    for word in (",", "format", "="):
        p.scanner.expect(word)
    found = p.scanner.require(_FORMAT, "a format, such as e5m10")
    op.attributes.update(exponent_bits=int(found[1]), mantissa_bits=int(found[2]))
    _read_types(p, op)


@custom_form("stablehlo.slice")
def read_slice(p: Parser, op: SourceOp) -> None:
    def read_range() -> tuple[int, int, int]:
        start = p.integer()
        p.scanner.expect(":")
        return start, p.integer(), p.integer() if p.scanner.accept(":") else 1

    op.operands = [p.operand()]
    ranges = p.scanner.enclosed("[", read_range, "]")
    for i, name in enumerate(("start_indices", "limit_indices", "strides")):
        op.attributes[name] = tuple(numbers[i] for numbers in ranges)
    _read_types(p, op)


@custom_form("stablehlo.tuple")
def read_tuple(p: Parser, op: SourceOp) -> None:
    op.operands = p.operands()
    p.attribute_dictionary(op)
    p.scanner.expect(":")
    start, type = p.scanner.position, p.types.read()
    p.check_types(op.operands, type.members if isinstance(type, TupleType) else [type], start)
    op.set_result_types([type])


@custom_form("stablehlo.get_tuple_element")
def read_get_tuple_element(p: Parser, op: SourceOp) -> None:
    op.operands = [p.operand()]
    p.scanner.expect("[")
    op.attributes["index"] = p.integer()
    p.scanner.expect("]")
    _read_types(p, op)


@custom_form("stablehlo.custom_call")
def read_custom_call(p: Parser, op: SourceOp) -> None:
    p.scanner.expect("@")
    op.attributes["call_target_name"] = read_name(p.scanner)
    op.operands = p.enclosed_operands()
    _read_types(p, op)


@custom_form("stablehlo.composite")
def read_composite(p: Parser, op: SourceOp) -> None:
    op.attributes["name"] = read_string(p.scanner)
    read_plain(p, op)


@custom_form("chlo.top_k")
def read_top_k(p: Parser, op: SourceOp) -> None:
    p.scanner.expect("(")
    op.operands = p.operands()
    _read_keywords(p, op, {"k": "k", "is_stable": "is_stable"})
    p.scanner.expect(")")
    _read_types(p, op)


@custom_form("sdy.sharding_constraint", "sdy.reshard")
def read_sharding(p: Parser, op: SourceOp) -> None:
    op.operands = [p.operand()]
    p.scanner.bracketed()
    _read_types(p, op)


@custom_form("stablehlo.dot_general")
def read_dot_general(p: Parser, op: SourceOp) -> None:
    scanner, fields = p.scanner, []
    op.operands = p.operands()
    while scanner.accept(","):
        start, key = scanner.position, p.word()
        scanner.expect("=")
        if key in ("batching_dims", "contracting_dims"):
            kind = key.removesuffix("_dims")
            fields.append(f"lhs_{kind}_dimensions = {list(p.integers())}")
            scanner.expect("x")
            fields.append(f"rhs_{kind}_dimensions = {list(p.integers())}")
        elif key in ("precision", "algorithm"):
            op.attributes[key] = _read_value(p)
        else:
            scanner.fail(f"{op.name} has no '{key[:60]}'", start)
    op.attributes["dot_dimension_numbers"] = DialectAttribute("stablehlo.dot", ", ".join(fields))
    _read_types(p, op)


_WINDOW_KEYWORDS: Final = {
    "stride": "window_strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
}


@custom_form("stablehlo.convolution", "stablehlo.dynamic_conv")
def read_convolution(p: Parser, op: SourceOp) -> None:
    scanner = p.scanner
    op.operands = p.enclosed_operands()
    p.expect_word("dim_numbers")
    scanner.expect("=")
    layouts = scanner.require(_LAYOUTS, "layouts, such as [b, 0, f]x[0, i, o]->[b, 0, f]")
    op.attributes["dimension_numbers"] = DialectAttribute("stablehlo.conv", layouts[1])
    for word in (",", "window", "=", "{"):
        scanner.expect(word)
    _read_keywords(p, op, _WINDOW_KEYWORDS)
    scanner.expect("}")
    pairs = op.attributes.get("padding")
    if isinstance(pairs, tuple) and all(isinstance(pair, tuple) for pair in pairs):
        op.attributes["padding"] = tuple(amount for pair in pairs for amount in pair)
    _read_types(p, op)


@custom_form("stablehlo.while")
def read_while(p: Parser, op: SourceOp) -> None:
    def read_carried() -> SourceValue:
        name = p.argument_name()
        p.scanner.expect("=")
        op.operands.append(p.operand())
        return SourceValue(op.operands[-1].type, name)

    carried = p.scanner.enclosed("(", read_carried, ")")
    if carried:
        p.scanner.expect(":")
        op.set_result_types(p.operand_types(op.operands))
    if p.accept_word("attributes"):
        p.attribute_dictionary(op)
    for word in ("cond", "do"):
        p.expect_word(word)
        p.region(op, [SourceValue(value.type, value.name) for value in carried])


@custom_form("stablehlo.reduce")
def read_reduce(p: Parser, op: SourceOp) -> None:
    scanner = p.scanner

    def read_pair() -> tuple[SourceValue, SourceValue]:
        scanner.expect("(")
        source = p.operand()
        scanner.expect("init")
        scanner.expect(":")
        initial = p.operand()
        scanner.expect(")")
        return source, initial

    pairs = scanner.separated(read_pair)
    op.operands = [pair[side] for side in range(2) for pair in pairs]
    applied = p.word() if p.accept_word("applies") else None
    for word in ("across", "dimensions", "="):
        scanner.expect(word)
    op.attributes["dimensions"] = p.integers()
    _read_types(p, op)
    if applied:
        op.regions = [_applying(applied, op)]
        return
    p.expect_word("reducer")
    listed = [scanner.enclosed("(", p.argument, ")") for _ in pairs]
    if any(len(pair) != 2 for pair in listed):
        scanner.fail("a reducer takes its arguments in pairs", op.position)
    p.region(op, [pair[side] for side in range(2) for pair in listed])


def _applying(name: str, reduce: SourceOp) -> Region:
    type = reduce.operands[0].type
    scalar = TensorType((), type.dtype) if isinstance(type, TensorType) else type
    left, right, result = (SourceValue(scalar) for _ in range(3))
    place = reduce.position, reduce.location
    ops = [
        SourceOp(name, *place, [left, right], [result]),
        SourceOp("stablehlo.return", *place, [result]),
    ]
    return Region([left, right], ops)
