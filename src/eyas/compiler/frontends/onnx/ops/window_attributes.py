"""The attributes that convolutions and pools share."""

from typing import Final

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.graph.composites import windows
from eyas.compiler.graph.ops import Window
from eyas.compiler.ir.dims import Shape

# Far above any real window, and low enough that the product of two is still a size.
_MAX_LENGTH: Final = 1 << 24


def _lengths(node: Node, name: str, count: int, *, default: int, least: int) -> tuple[int, ...]:
    values = node.integers(name, (default,) * count, count=count, least=least)
    if max(values, default=0) > _MAX_LENGTH:
        raise node.unsupported(f"attribute {name!r} has a value above {_MAX_LENGTH}")
    return values


def explicit_window(node: Node, sizes: Shape) -> Window:
    """The window that `strides`, `dilations` and `pads` describe."""
    rank = len(sizes)
    strides = _lengths(node, "strides", rank, default=1, least=1)
    dilations = _lengths(node, "dilations", rank, default=1, least=1)
    pads = _lengths(node, "pads", 2 * rank, default=0, least=0)
    return Window(sizes, strides, dilations, pads[:rank], pads[rank:])


def automatic_padding(node: Node) -> str:
    mode = node.text("auto_pad") and node.choice(
        "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"
    )
    if mode not in ("", "NOTSET"):
        node.expect(not any(node.integers("pads", ())), "it has both 'pads' and 'auto_pad'")
    return mode or "NOTSET"


def padded_window(node: Node, sizes: Shape, extents: Shape) -> Window:
    """The window with `auto_pad` applied as well."""
    window, mode = explicit_window(node, sizes), automatic_padding(node)
    if mode.startswith("SAME"):
        return windows.with_same_padding(window, extents, extra_at_end=mode == "SAME_UPPER")
    return window


def kernel_shape(node: Node, rank: int) -> tuple[int, ...]:
    return _lengths(node, "kernel_shape", rank, default=1, least=1)
