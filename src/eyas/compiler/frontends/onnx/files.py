"""Reads a model from its file, and maps the files that hold its weights."""

import mmap
import os
import stat
from dataclasses import dataclass, field
from pathlib import Path

import onnx
import onnx.parser
import xxhash
from google.protobuf.message import DecodeError, EncodeError  # type: ignore[import-untyped]

from eyas.compiler import limits
from eyas.compiler.cache.dependencies import depends_on
from eyas.compiler.frontends.onnx.wire import split_weights
from eyas.errors import FileAccessError, InvalidModelError, UnsupportedModelError, file_error

_LFS_POINTER = b"version https://git-lfs"


@dataclass
class ModelFile:
    proto: onnx.ModelProto
    digest: str
    path: Path | None = None
    # The raw data that was left in the file, by the position of its initialiser in the graph.
    mapped_weights: dict[int, memoryview] = field(default_factory=dict)
    # How much larger its sparse tensors have become so far.
    sparse_growth_bytes: int = 0
    _external: dict[str, memoryview] = field(default_factory=dict)

    @property
    def name(self) -> str:
        name = self.path.name if self.path else "model"
        return name.encode(errors="replace").decode()

    def external_file(self, location: str) -> memoryview:
        """The contents of a file of external data. Raises ValueError if it may not be read."""
        if self.path is None:
            raise ValueError(
                f"its data is in the file {location!r}, and a ModelProto has no folder; "
                "pass the model's path, or load the data with onnx.load"
            )
        location = os.path.normpath(location)
        if location not in self._external:
            path = self.path.parent / location
            # In a download cache, the model and its data are both links into one other folder.
            folders = (_real(self.path.parent), _real(self.path).parent)
            escapes = os.path.isabs(location) or Path(location).parts[:1] == (os.pardir,)
            if escapes or not any(map(_real(path).is_relative_to, folders)):
                raise ValueError(f"its data file {location!r} is outside the model's folder")
            depends_on(path)
            self._external[location] = _map_file(path)
        return self._external[location]


def read_model(source: str | os.PathLike[str] | onnx.ModelProto) -> ModelFile:
    if isinstance(source, onnx.ModelProto):
        try:
            model = ModelFile(source, _digest(source.SerializeToString(deterministic=True)))
        except (EncodeError, ValueError) as error:
            raise UnsupportedModelError(
                f"cannot serialise the model ({error}); if it is over 2 GB, save it with "
                "external data and pass its path"
            ) from None
    else:
        model = _read_file(Path(source))
    if not model.proto.HasField("graph"):
        raise InvalidModelError(f"{model.name} is not an ONNX model: it has no graph")
    return model


def _read_file(path: Path) -> ModelFile:
    data = _map_file(path)
    if not data:
        raise InvalidModelError(f"{path} is empty")
    if data[: len(_LFS_POINTER)] == _LFS_POINTER:
        raise InvalidModelError(f"{path} is a Git LFS pointer; run 'git lfs pull' to get the model")
    if path.suffix.lower() == ".onnxtxt":
        limits.check_text_file(path)
        return ModelFile(_parse_text(path, data), _digest(data), path)
    try:
        skeleton, weights = split_weights(data)
        proto = onnx.ModelProto.FromString(skeleton)
    except DecodeError, ValueError:
        raise InvalidModelError(f"{path} is not an ONNX model, or is truncated") from None
    return ModelFile(proto, _digest(data), path, weights)


def _parse_text(path: Path, data: memoryview) -> onnx.ModelProto:
    try:
        return onnx.parser.parse_model(str(data, encoding="utf-8-sig"))
    # The parser lets the errors of C++'s number conversions through as built-in ones.
    except (onnx.parser.ParseError, DecodeError, ValueError, IndexError, RuntimeError) as error:
        detail = error.args[0] if isinstance(error, onnx.parser.ParseError) else str(error)
        text = detail.decode(errors="replace") if isinstance(detail, bytes) else str(detail)
        lines = [line[:200] for line in text.splitlines() if not line.startswith("Error context")]
        raise InvalidModelError(f"{path} is not valid ONNX text: {' '.join(lines[:3])}") from None


def _real(path: Path) -> Path:
    """Unlike `Path.resolve`, this leaves a loop of links for reading the file to report."""
    return Path(os.path.realpath(path))


def _map_file(path: Path) -> memoryview:
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            with path.open("rb") as file:
                empty = status.st_size == 0
                return memoryview(
                    b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                )
    except OSError as error:
        raise file_error("read", path, error) from None
    raise FileAccessError(f"cannot read {path}: not a regular file")


def _digest(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)
