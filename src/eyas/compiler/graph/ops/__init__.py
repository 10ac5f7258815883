"""The graph ops, by family. Each has a type rule and one NumPy definition."""

from eyas.compiler.graph.ops.base import GraphOp
from eyas.compiler.graph.ops.contractions import Contract, Convolve, ConvolvePlanes
from eyas.compiler.graph.ops.control import ControlOp, ExitUnless, If, Loop, Yield
from eyas.compiler.graph.ops.elementwise import (
    ELEMENTWISE_CLASSES,
    Bitcast,
    CheckedIndex,
    Convert,
    Elementwise,
    Pointwise,
)
from eyas.compiler.graph.ops.host import BindSize, Require
from eyas.compiler.graph.ops.indexing import Gather, Scatter, Sort
from eyas.compiler.graph.ops.quantized import Dequantize
from eyas.compiler.graph.ops.reductions import Combining, Fold, Reduce, ReduceWindow, Scan
from eyas.compiler.graph.ops.sources import Constant, Iota, Sizes
from eyas.compiler.graph.ops.views import (
    Broadcast,
    Concat,
    Pad,
    Reinterpret,
    Reshape,
    Slice,
    Transpose,
    View,
)
from eyas.compiler.graph.ops.window import Window, WindowOp

__all__ = [
    "ELEMENTWISE_CLASSES",
    "BindSize",
    "Bitcast",
    "Broadcast",
    "CheckedIndex",
    "Combining",
    "Concat",
    "Constant",
    "Contract",
    "ControlOp",
    "Convert",
    "Convolve",
    "ConvolvePlanes",
    "Dequantize",
    "Elementwise",
    "ExitUnless",
    "Fold",
    "Gather",
    "GraphOp",
    "If",
    "Iota",
    "Loop",
    "Pad",
    "Pointwise",
    "Reduce",
    "ReduceWindow",
    "Reinterpret",
    "Require",
    "Reshape",
    "Scan",
    "Scatter",
    "Sizes",
    "Slice",
    "Sort",
    "Transpose",
    "View",
    "Window",
    "WindowOp",
    "Yield",
]
