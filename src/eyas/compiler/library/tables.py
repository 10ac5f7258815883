"""A module's description as constant data: signatures, variants and the messages of checks."""

import string
from collections.abc import Sequence
from typing import Final

from eyas.compiler.library.contents import Contents, dtype_of, type_text
from eyas.compiler.library.interface import FUNCTION, MODEL, SPEC, TENSOR, dtype_number
from eyas.compiler.library.records import Field, Struct
from eyas.compiler.library.runtime_unit import RuntimeUnit, c_bytes
from eyas.compiler.targets.kernel.values import I64, PTR
from eyas.format.module import Parameter, Site, Variant

VARIANT: Final = Struct(Field("target", PTR), Field("constants", PTR), Field("entries", PTR))
# A format for printf, and which of the call's details each of its conversions shows.
SITE: Final = Struct(Field("format", PTR), Field("details", PTR))

_NUMBER_BYTES: Final = len(f"{-(1 << 63)}, ")


class Tables:
    """`model`, `sites` and each of `variants` are addresses."""

    def __init__(self, runtime: RuntimeUnit, contents: Contents) -> None:
        self._runtime, self._contents = runtime, contents
        program = contents.program
        functions = [
            FUNCTION.constant(
                name=runtime.string(function.name),
                input_count=len(function.inputs),
                output_count=len(function.outputs),
                inputs=self._specs(function.inputs),
                outputs=self._specs(function.outputs),
            )
            for function in program.functions
        ]
        model = MODEL.constant(
            function_count=len(functions),
            state_count=len(program.state),
            functions=runtime.array(FUNCTION, functions),
            state=self._specs(program.state),
        )
        self.model = runtime.constant(MODEL.text, model)
        self.variants = [*map(self._variant, contents.variants)]
        formats = [*map(_printf_format, program.sites)]
        self.most_conversions = max((len(details) for _, details in formats), default=0)
        self.sites = runtime.array(SITE, [self._site(*format) for format in formats])
        self.message_bytes = self._message_bytes([text for text, _ in formats])

    def _specs(self, parameters: Sequence[Parameter]) -> str:
        return self._runtime.array(SPEC, [*map(self._spec, parameters)])

    def _spec(self, parameter: Parameter) -> str:
        runtime, dtype, default = self._runtime, dtype_of(parameter), "null"
        shape = [int(size) if size.isdecimal() else -1 for size in parameter.shape]
        if parameter.default is not None:
            tensor = TENSOR.constant(
                data=self._contents.add_weight(parameter.default),
                size_bytes=parameter.default.size_bytes,
                dtype=dtype_number(dtype),
                rank=len(shape),
                shape=runtime.array(I64, parameter.default_shape or shape),
            )
            default = runtime.constant(TENSOR.text, tensor)
        return SPEC.constant(
            name=runtime.string(parameter.name),
            dtype=dtype_number(dtype),
            rank=len(shape),
            shape=runtime.array(I64, shape),
            element_bytes=dtype.size_bytes,
            type_text=runtime.string(type_text(parameter)),
            default_value=default,
        )

    def _variant(self, variant: Variant) -> str:
        runtime, contents = self._runtime, self._contents
        value = VARIANT.constant(
            target=runtime.string(variant.target),
            constants=runtime.array(PTR, [*map(contents.add_weight, variant.constants)]),
            entries=runtime.array(PTR, contents.add_image(variant.image, variant.function_offsets)),
        )
        return runtime.constant(VARIANT.text, value)

    def _site(self, text: str, details: list[int]) -> str:
        padded = details + [0] * (self.most_conversions - len(details))
        runtime = self._runtime
        return SITE.constant(format=runtime.string(text), details=runtime.array(I64, padded))

    def _message_bytes(self, formats: list[str]) -> int:
        """Enough that no message loses any of the model's own text."""
        program = self._contents.program
        texts = [text + " " * self.most_conversions * _NUMBER_BYTES for text in formats]
        for function in program.functions:
            for p in (*function.inputs, *function.outputs):
                texts.append(
                    function.name + p.name + type_text(p) + " " * len(p.shape) * _NUMBER_BYTES
                )
        texts.append("".join(f"{v.target} needs {v.features}" for v in self._contents.variants))
        return 512 + max(len(c_bytes(text)) for text in texts)


def _printf_format(site: Site) -> tuple[str, list[int]]:
    text = f"{site.location}: ".replace("%", "%%") if site.location else ""
    details: list[int] = []
    for literal, field, _, _ in string.Formatter().parse(site.message):
        text += literal.replace("%", "%%")
        if field is not None:
            text += "%lld"
            details.append(int(field) if field else len(details))
    return text, details
