"""Where a suite's files go. Nothing here touches a file."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

from eyas.tools.suite.definitions import (
    CompileConfig,
    ImportedModel,
    Model,
    ModelArtifact,
    ModuleGenerationConfig,
    SourceType,
    SuiteError,
)

Root = str | os.PathLike[str] | None


@dataclass(frozen=True)
class ModelArtifactsRoot:
    model_artifact_map: dict[str, ModelArtifact]


@dataclass(frozen=True)
class ImportedModelArtifact:
    imported_model: ImportedModel
    file_path: PurePath


@dataclass(frozen=True)
class ModuleDirectory:
    module_path: PurePath
    compile_config: CompileConfig


@dataclass(frozen=True)
class ModelDirectory:
    imported_model_artifact: ImportedModelArtifact
    # By the configuration's id.
    module_dir_map: dict[str, ModuleDirectory]


@dataclass(frozen=True)
class ArtifactsRoot:
    # By the model's id.
    model_dir_map: dict[str, ModelDirectory]


def get_module_path(config: ModuleGenerationConfig, root: Root = None) -> PurePath:
    """`<root>/eyas/<model id>_<model name>/<config id>/<model name>.eyas`."""
    model, config_id = config.imported_model.model, config.compile_config.id
    _check_component(config_id, "configuration id")
    return _as_path(root) / "eyas" / _folder_name(model) / config_id / f"{model.name}.eyas"


def generate_model_artifacts_root(root: Root, models: Iterable[Model]) -> ModelArtifactsRoot:
    """A local file stays where it is. A hub's goes under `<root>/models`."""
    seen: dict[str, Model] = {}
    artifacts = {}
    for model in models:
        _claim(seen, model.id, model, "two different models have the id")
        if model.path is not None and model.hub_file is None:
            path = _as_path(model.path)
        elif model.hub_file is not None and model.path is None:
            for file in model.hub_file.file, *model.hub_file.extra_files:
                for part in file.split("/"):
                    _check_component(part, f"hub file {file!r} of model {model.id!r}: its part")
            path = download_folder(model, root) / model.hub_file.file
        else:
            raise SuiteError(f"model {model.id!r} needs either a path or a hub_file")
        artifacts[model.id] = ModelArtifact(path, model)
    return ModelArtifactsRoot(artifacts)


def download_folder(model: Model, root: Root) -> PurePath:
    return _as_path(root) / "models" / _folder_name(model)


def generate_artifacts_root(
    root: Root, model_artifacts_root: ModelArtifactsRoot, configs: Iterable[ModuleGenerationConfig]
) -> ArtifactsRoot:
    """The tree, with models and each one's configurations in order of first appearance."""
    models: dict[str, ImportedModel] = {}
    compile_configs: dict[str, CompileConfig] = {}
    folders: dict[str, str] = {}
    tree: dict[str, ModelDirectory] = {}
    for config in configs:
        imported, compile_config = config.imported_model, config.compile_config
        model, path = imported.model, get_module_path(config, root)
        _claim(models, model.id, imported, "two different models have the id")
        _claim(compile_configs, compile_config.id, compile_config, "two configurations have the id")
        if (owner := folders.setdefault(_folder_name(model), model.id)) != model.id:
            raise SuiteError(f"models {owner!r} and {model.id!r} would share {path.parents[1]}")
        if model.id not in model_artifacts_root.model_artifact_map:
            raise SuiteError(f"model {model.id!r} is not among the model artifacts")
        if model.source_type == SourceType.MLIR:
            mlir = model_artifacts_root.model_artifact_map[model.id].file_path
        else:
            mlir = path.parents[1] / f"{model.name}.mlir"
        if path.parent == mlir:
            raise SuiteError(f"configuration {compile_config.id!r} would take the place of {mlir}")
        directory = ModelDirectory(ImportedModelArtifact(imported, mlir), {})
        modules = tree.setdefault(model.id, directory).module_dir_map
        modules[compile_config.id] = ModuleDirectory(path, compile_config)
    return ArtifactsRoot(tree)


def _claim[Thing](seen: dict[str, Thing], id: str, thing: Thing, complaint: str) -> None:
    if seen.setdefault(id, thing) != thing:
        raise SuiteError(f"{complaint} {id!r}")


def _as_path(root: Root) -> PurePath:
    return root if isinstance(root, PurePath) else PurePath(root or "")


def _folder_name(model: Model) -> str:
    _check_component(model.id, "model id")
    _check_component(model.name, f"model {model.id!r}: its name")
    return f"{model.id}_{model.name}"


def _check_component(name: str, what: str) -> None:
    if name in ("", ".", "..") or re.search(r"[/\\\x00-\x1f]", name):
        raise SuiteError(f"{what} {name!r} must be a plain file name, or it could leave the root")
