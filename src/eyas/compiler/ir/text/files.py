"""Writes IR text to a file, with its weights beside it if they are large."""

import os
from pathlib import Path
from typing import Any, Final

from eyas.compiler.ir.attributes import Dense, instances_in
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.text.printer import print_op
from eyas.compiler.ir.text.references import is_worth_a_reference, move_constants_to_file
from eyas.format.atomic_file import atomic_file

# A text that stands alone is handier, for as long as an editor can open it.
MAX_INLINE_BYTES: Final = 4 << 20


def write_text(
    root: Op,
    path: str | os.PathLike[str],
    max_inline_bytes: int = MAX_INLINE_BYTES,
    **print_options: Any,
) -> None:
    """Large weights go to `<path>.weights`, unless `path` is a pipe or they are elided."""
    found = {dense for op in root.walk() for dense in instances_in(op.attributes, Dense)}
    size_bytes = sum(dense.array.nbytes for dense in found if is_worth_a_reference(dense))
    elides = print_options.get("large_element_limit", -1) >= 0
    is_pipe = os.path.exists(path) and not os.path.isfile(path)
    with atomic_file(path) as text_file:
        if size_bytes > max_inline_bytes and not (elides or is_pipe):
            root, weights_path = root.clone(), Path(f"{os.path.realpath(path)}.weights")
            with atomic_file(weights_path) as file:
                move_constants_to_file(root, file, weights_path.name)
        text_file.write(print_op(root, **print_options).encode())
