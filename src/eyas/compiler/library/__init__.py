"""Turns a compiled module into a C library and its header."""

from eyas.compiler.library.output import LibraryOutput, emit_object, emit_shared

__all__ = ["LibraryOutput", "emit_object", "emit_shared"]
