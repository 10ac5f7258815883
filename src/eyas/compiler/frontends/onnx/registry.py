"""The table of importers, by op and opset."""

from collections.abc import Callable, Sequence
from typing import Final

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.schemas import declare_extension, find_schema
from eyas.compiler.frontends.onnx.sequences import Item
from eyas.compiler.graph.builder import GraphBuilder

# An output that the node does not ask for may be None, or left off the end.
type Results = Item | Sequence[Item | None]
type Importer = Callable[[GraphBuilder, Node], Results]

# A later opset may give an op another meaning, so its new versions are refused.
NEWEST_OPSET: Final = 29

IMPORTERS: Final[dict[tuple[str, str], dict[int, Importer]]] = {}


def imports[ImporterT: Importer](
    *op_types: str, since_opset: int, domain: str = ""
) -> Callable[[ImporterT], ImporterT]:
    """Register an importer. It serves until the next one that is registered for the op."""

    def register(importer: ImporterT) -> ImporterT:
        for op_type in op_types:
            versions = IMPORTERS.setdefault((domain, op_type), {})
            assert since_opset not in versions, op_type
            versions[since_opset] = importer
        return importer

    return register


def imports_extension[ImporterT: Importer](
    op_type: str, inputs: str, /, domain: object = "com.microsoft", **attributes: object
) -> Callable[[ImporterT], ImporterT]:
    """Register an op that the standard lacks. See `declare_extension` for how it is described."""
    declare_extension(str(domain), op_type, inputs, attributes)
    return imports(op_type, since_opset=1, domain=str(domain))


def find_importer(domain: str, op_type: str, opset: int) -> Importer | None:
    schema = find_schema(domain, op_type, opset)
    if schema is None or schema.since_opset > NEWEST_OPSET:
        return None
    versions = IMPORTERS.get((domain, op_type), {})
    return versions.get(max((since for since in versions if since <= opset), default=0))
