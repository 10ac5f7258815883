"""Imports IR text."""

import os
import re
from pathlib import Path
from typing import Final

import xxhash

import eyas.compiler.pipeline  # noqa: F401  # The parser knows the ops that have been imported.
from eyas.compiler import limits
from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.text import parse_module
from eyas.errors import ArgumentError, InvalidModelError, file_error

# Text without one is left to our own parser, for which it is an empty module or a mistake.
_MENTIONS_A_FUNCTION: Final = re.compile(r"^(?:(?!//).)*?\bfunc\b", re.MULTILINE)


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        limits.check_text_file(path)
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise file_error("read", path, error) from None
    except UnicodeDecodeError:
        raise InvalidModelError(f"{path} is not UTF-8 text") from None


def import_text_file(path: str | os.PathLike[str], options: ImportOptions) -> Module:
    text = read_text(path)
    module = import_text(text, os.fspath(path), options)
    module.source_hash = module.source_hash or xxhash.xxh3_128_hexdigest(text.encode())
    return module


def import_text(text: str, path: str, options: ImportOptions) -> Module:
    """`path` is for locations, and its folder holds the files that the text refers to."""
    from eyas.compiler.frontends import mlir  # Only here: most compiles read no text.

    if _MENTIONS_A_FUNCTION.search(text) and mlir.is_foreign(text):
        return mlir.import_mlir(text, path, options)
    if options.shapes or options.constants or options.outputs is not None:
        raise ArgumentError(
            f"{path} is already imported; give shapes, constants and outputs with its source model"
        )
    return parse_module(text, path)
