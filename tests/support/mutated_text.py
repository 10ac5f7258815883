"""Random edits of MLIR text. Most keep the syntax, so that they get as far as the importers."""

import re

from eyas.compiler.frontends.mlir import import_tests
from eyas.compiler.frontends.mlir.registry import RULES
from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.frontends.text import import_text
from eyas.compiler.graph.passes.fold_constants import fold_constants
from eyas.compiler.ir.core import OP_CLASSES
from eyas.compiler.ir.verifier import verify
from eyas.format.dtypes import DType

_NUMBERS = [*range(-2, 9), 63, 64, 65, 1000, 1 << 20, 1 << 31, 1 << 40, 1 << 48, 1 << 63, 1 << 64]
_OPS = sorted({*(name for name in RULES if name[0] != "@"), *OP_CLASSES})
_ELEMENTS = [*map(str, DType), "index", "f32", "i32", "i1", "i64"]
_VALUES = [
    *("0", "-1", "1.5", "true", "unit", '"x"', "[]", "[0]", "[1, 0]", "[[0]]", "[0.5]", "{}", "@f"),
    *("array<i64>", "array<i64: 0, 0>", "dense<1> : tensor<2xi64>", "dense<1.0> : tensor<f32>"),
    *("f32", "#a.b<c>", "#size<n>", "affine_map<(i) -> (i)>", "[affine_map<() -> ()>]"),
]

_NUMBER = re.compile(r"(?<![A-Za-wyz%#^_\d])-?\d+")
_OP = re.compile(r"\b[a-z]+\.[a-z_][\w.]*")
_ELEMENT = re.compile(r"(?<=[x<\s(])(?:complex<\w+>|u?i\d+|b?f\d+|index)\b")
_TYPE = re.compile(r"tensor<[^<>]*(?:<\w+>)?>|(?<=\s)(?:[if]\d+|index)\b")
_NAME = re.compile(r"%[\w#]+")
_VALUE = re.compile(r"(?<== )(?:\[[^\[\]]*\]|array<[^>]*>|-?\d+|\"\w*\"|#\w[\w.]*(?:<[^<>]*>)?)")
_ITEM = re.compile(r", *[-%\w?\"]+(?:<[^<>]*>)?|[-%\w?\"]+(?:<[^<>]*>)?, *")
_ENTRY = re.compile(r"\w+ = (?:\[[^\[\]]*\]|[^,{}\n]*),?")
_LINE = re.compile(r".+\n")
_TOKEN = re.compile(r"[\w.]+|\S")


def import_mutated_text(text):
    if "check." in text:
        modules = [test.module for test in import_tests(text, "mutated.mlir")]
    else:
        modules = [import_text(text, "mutated.mlir", ImportOptions())]
    for module in modules:
        verify(module)
        for function in module.functions:
            fold_constants(function)


def mutated_text(text, random, other=""):
    """`other` is a text to borrow pieces from."""
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        text = _edited(text, random, other)
    return text


def _edited(text, random, other):
    def borrowed(pattern):
        return lambda old: random.choice(pattern.findall(random.choice([text, other])) or [old])

    def one_of(choices):
        return lambda old: str(random.choice(choices))

    def related_op(old):
        return random.choice([op for op in _OPS if op[:3] == old[:3]] or _OPS)

    def new_type(old):
        sizes = [0, 1, 1, 2, 3, 4, "?", 1 << 20, 1 << 40]
        shape = "".join(f"{n}x" for n in random.choices(sizes, k=random.randrange(5)))
        shape += "1x" * random.choice([0] * 30 + [33, 60])
        return f"tensor<{shape}{(_ELEMENT.findall(' ' + old) or ['f32'])[0]}>"

    pattern, change = random.choice([
        *[(_NUMBER, one_of(_NUMBERS))] * 3,
        *[(_OP, related_op), (_TYPE, new_type)] * 2,
        (_ELEMENT, one_of(_ELEMENTS)),
        (_TYPE, one_of([*_ELEMENTS[-5:], "!stablehlo.token", "tuple<>", "!hal.buffer"])),
        (_VALUE, one_of(_VALUES)),
        (_NAME, lambda old: random.choice(_NAME.findall(text))),
        *((kind, borrowed(kind)) for kind in (_TYPE, _VALUE, _ENTRY, _LINE, _TOKEN)),
        *((kind, lambda old: "") for kind in (_ITEM, _ENTRY, _LINE, _TOKEN)),
        (_ITEM, lambda old: old * 2),
        (_LINE, lambda old: old + borrowed(_LINE)(old)),
    ])  # fmt: skip
    if not (places := list(pattern.finditer(text))):
        return text
    place = random.choice(places)
    new = change(place[0])
    # A type is written at each use, so a change in one place alone stops at the parser.
    if random.random() < (0.8 if pattern in (_TYPE, _ELEMENT) else 0.2):
        return pattern.sub(lambda found: new if found[0] == place[0] else found[0], text)
    return text[: place.start()] + new + text[place.end() :]
