"""What a suite is made of: models, and the configurations to compile them under."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from eyas.errors import EyasError


class SuiteError(EyasError, ValueError):
    """A manifest or a report is malformed, or a suite's definitions contradict each other."""


class SourceType(enum.StrEnum):
    ONNX = "onnx"
    # Text or bytecode, in any dialect that Eyas reads. It needs no import step.
    MLIR = "mlir"
    JAX = "jax"
    TORCH = "torch"


@dataclass(frozen=True)
class HubFile:
    """A file of a repository on the Hugging Face hub."""

    repo: str
    file: str
    revision: str | None = None
    # Others that the model needs, such as its external data.
    extra_files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Model:
    """It has a `path` or a `hub_file`. The fields after those matter only to `bench`."""

    id: str
    name: str
    source_type: SourceType = SourceType.ONNX
    path: PurePath | None = None
    # By default `main`, or the only function.
    entry_function: str | None = None
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict, hash=False)
    hub_file: HubFile | None = None
    inputs: PurePath | None = None
    expected_outputs: PurePath | None = None
    rtol: float | None = None
    atol: float | None = None


@dataclass(frozen=True)
class ImportedModel:
    """A model as MLIR, which all its configurations share."""

    model: Model


@dataclass(frozen=True)
class ModelArtifact:
    """Where a model's source is on disk."""

    file_path: PurePath
    model: Model | None = None


@dataclass(frozen=True)
class CompileConfig:
    """With no `targets`, it compiles for the machine on which the build is started."""

    id: str
    targets: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        targets = (self.targets,) if isinstance(self.targets, str) else tuple(self.targets)
        object.__setattr__(self, "targets", targets)


@dataclass(frozen=True)
class ModuleGenerationConfig:
    imported_model: ImportedModel
    compile_config: CompileConfig

    @property
    def label(self) -> str:
        return f"{self.imported_model.model.id}/{self.compile_config.id}"
