"""Reads a suite from TOML."""

import os
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from eyas.errors import file_error, unknown_name
from eyas.tools.suite.definitions import (
    CompileConfig,
    HubFile,
    ImportedModel,
    Model,
    ModuleGenerationConfig,
    SourceType,
    SuiteError,
)
from eyas.tools.suite.layout import generate_artifacts_root, generate_model_artifacts_root
from eyas.tools.suite.options import compile_request

MANIFEST_VERSION: Final = 1

_SOURCE_TYPES: Final = {
    ".onnx": SourceType.ONNX,
    ".onnxtxt": SourceType.ONNX,
    ".mlir": SourceType.MLIR,
    ".mlirbc": SourceType.MLIR,
    ".jaxexport": SourceType.JAX,
    ".pt2": SourceType.TORCH,
}


@dataclass(frozen=True)
class _Kind:
    description: str
    accepts: Callable[[Any], bool]


def _list_of(kind: _Kind, description: str) -> _Kind:
    return _Kind(description, lambda value: type(value) is list and all(map(kind.accepts, value)))


_TEXT: Final = _Kind("a string", lambda value: type(value) is str and "\0" not in value)
_TEXTS: Final = _list_of(_TEXT, "a list of strings")
_TABLE: Final = _Kind("a table", lambda value: type(value) is dict)
_TABLES: Final = _list_of(_TABLE, "an array of tables, each under [[double brackets]]")
_COUNT: Final = _Kind("a whole number", lambda value: type(value) is int and value >= 0)
_SIZES: Final = _list_of(_COUNT, 'a list of sizes such as [1, 128], or "1x128"')
_TOLERANCE: Final = _Kind(
    "a number, 0 or more", lambda value: type(value) in (int, float) and value >= 0
)

_MANIFEST_KEYS: Final = {"version": _COUNT, "models": _TABLES, "configs": _TABLES}
_CONFIG_KEYS: Final = {"id": _TEXT, "targets": _TEXTS, "options": _TABLE}
_HUB_KEYS: Final = {"repo": _TEXT, "file": _TEXT, "revision": _TEXT, "extra_files": _TEXTS}
_MODEL_KEYS: Final = {
    **dict.fromkeys(("id", "name", "source_type", "path", "entry_function"), _TEXT),
    **dict.fromkeys(("inputs", "expected_outputs"), _TEXT),
    **dict.fromkeys(("hub_file", "input_shapes"), _TABLE),
    **dict.fromkeys(("rtol", "atol"), _TOLERANCE),
    "configs": _TEXTS,
}


def load_manifest(path: str | os.PathLike[str]) -> list[ModuleGenerationConfig]:
    """Each model under each of its configurations. Paths are relative to the manifest."""
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise file_error("read", path, error) from None
    except (ValueError, RecursionError) as error:
        raise SuiteError(f"{path} is not TOML in UTF-8: {error}") from None
    try:
        return _read_suite(document, Path(path).parent)
    except SuiteError as error:
        raise SuiteError(f"{path}: {error}") from None


def _read_suite(document: dict[str, Any], folder: Path) -> list[ModuleGenerationConfig]:
    version = document.get("version", MANIFEST_VERSION)
    if _COUNT.accepts(version) and version != MANIFEST_VERSION:
        raise SuiteError(f"it has version {version}, but this Eyas reads {MANIFEST_VERSION}")
    _check(document, "the manifest", _MANIFEST_KEYS, "models", "configs")
    configs = [_read_config(table, n) for n, table in enumerate(document["configs"], 1)]
    ids = [config.id for config in configs]
    suite = []
    for number, table in enumerate(document["models"], 1):
        model, chosen = _read_model(table, number, folder), table.get("configs", ids)
        for id in set(chosen).difference(ids):
            raise SuiteError(f"model {model.id!r}: {unknown_name('configuration', id, ids)}")
        suite += [
            ModuleGenerationConfig(ImportedModel(model), c) for c in configs if c.id in chosen
        ]
    if not suite:
        raise SuiteError("it needs a model under at least one configuration")
    # Laying the suite out finds the ids that clash or are unfit for a path.
    artifacts = generate_model_artifacts_root(None, (c.imported_model.model for c in suite))
    generate_artifacts_root(None, artifacts, suite)
    return list(dict.fromkeys(suite))


def _check(table: dict[str, Any], what: str, kinds: dict[str, _Kind], *required: str) -> None:
    for key, value in table.items():
        if key not in kinds:
            raise SuiteError(f"{what}: {unknown_name('key', key, list(kinds))}")
        if not kinds[key].accepts(value):
            raise SuiteError(f"{what}: {key} must be {kinds[key].description}, not {value!r:.60}")
    for key in required:
        if key not in table:
            raise SuiteError(f"{what} has no {key!r}")


def _read_config(table: dict[str, Any], number: int) -> CompileConfig:
    _check(table, f"configuration {table.get('id', number)!r}", _CONFIG_KEYS, "id")
    config = CompileConfig(**table)
    compile_request(config)  # It checks the options.
    return config


def _read_model(table: dict[str, Any], number: int, folder: Path) -> Model:
    what = f"model {table.get('id', number)!r}"
    _check(table, what, _MODEL_KEYS, "id")
    if "expected_outputs" in table and "inputs" not in table:
        raise SuiteError(f"{what} has expected_outputs, so it needs the inputs that give them")
    if ("path" in table) == ("hub_file" in table):
        raise SuiteError(f"{what} needs either a path or a hub_file")
    fields = {key: value for key, value in table.items() if key != "configs"}
    for key in {"path", "inputs", "expected_outputs"}.intersection(table):
        fields[key] = folder / os.path.expanduser(table[key])
    if (hub := table.get("hub_file")) is not None:
        _check(hub, f"the hub_file of {what}", _HUB_KEYS, "repo", "file")
        fields["hub_file"] = HubFile(**hub | {"extra_files": tuple(hub.get("extra_files", ()))})
    file = Path(hub["file"] if hub else table["path"])
    fields["source_type"] = _source_type(file, table.get("source_type"), what)
    shapes = table.get("input_shapes", {})
    fields["input_shapes"] = {name: _shape(sizes, name, what) for name, sizes in shapes.items()}
    fields.setdefault("name", file.stem)
    return Model(**fields)


def _source_type(file: Path, declared: str | None, what: str) -> SourceType:
    actual = _SOURCE_TYPES.get(file.suffix.lower())
    if actual is None:
        raise SuiteError(f"{what}: {file.name!r} must end in one of {', '.join(_SOURCE_TYPES)}")
    if declared is not None and declared.lower() != actual:
        raise SuiteError(f"{what}: the source_type of {file.name} is '{actual}', not {declared!r}")
    return actual


def _shape(sizes: Any, name: str, what: str) -> tuple[int, ...]:
    if isinstance(sizes, str) and re.fullmatch(r"[0-9]{1,18}(x[0-9]{1,18})*", sizes):
        return tuple(map(int, sizes.split("x")))
    if not _SIZES.accepts(sizes):
        quoting = "; a name with a dot in it needs quotes" * isinstance(sizes, dict)
        raise SuiteError(f"{what}: the shape of {name!r} must be {_SIZES.description}{quoting}")
    return tuple(sizes)
