"""The steps of a build: fetch, import, compile. Each runs on a worker and writes its own files."""

import abc
import dataclasses
import functools
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from eyas.api import CompileRequest, compile_to_file
from eyas.compiler.cache.dependencies import recording
from eyas.compiler.cache.digests import compiler_digest, digest, file_digest
from eyas.compiler.cache.entry import resolve_target
from eyas.compiler.frontends.options import ImportOptions
from eyas.errors import CompileError, EyasError, FileAccessError, file_error, unknown_name
from eyas.format.atomic_file import atomic_file
from eyas.format.mapping import ModuleFile
from eyas.tools.suite import stamps
from eyas.tools.suite.definitions import (
    CompileConfig,
    HubFile,
    Model,
    ModuleGenerationConfig,
    SourceType,
    SuiteError,
)
from eyas.tools.suite.layout import (
    download_folder,
    generate_artifacts_root,
    generate_model_artifacts_root,
)
from eyas.tools.suite.options import compile_request


@dataclass(eq=False)
class Step(abc.ABC):
    action: ClassVar[str]
    label: str
    source: Path | None
    output: Path

    @abc.abstractmethod
    def key(self) -> str:
        """A digest of all that decides the output, but for the files that `source` names."""

    @abc.abstractmethod
    def run(self) -> list[Path]:
        """Gives the files that it wrote besides `output`."""

    def is_current(self, key: str) -> bool:
        return stamps.is_current(self.output, key, self.source)


@dataclass(eq=False)
class Fetch(Step):
    action = "fetch"
    hub_file: HubFile
    folder: Path

    def key(self) -> str:
        return digest(self.hub_file)

    def run(self) -> list[Path]:
        try:
            from huggingface_hub import hf_hub_download
        except ImportError:
            raise FileAccessError(
                "a hub file needs huggingface_hub; install Eyas with its `hub` extra"
            ) from None
        hub = self.hub_file
        for name in hub.file, *hub.extra_files:
            download = hf_hub_download(hub.repo, name, revision=hub.revision)
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            with open(download, "rb") as source, atomic_file(self.folder / name) as copy:
                shutil.copyfileobj(source, copy)
        return [self.folder / name for name in hub.extra_files]


@dataclass(eq=False)
class Import(Step):
    action = "import"
    source: Path
    options: ImportOptions

    def key(self) -> str:
        return digest(compiler_digest(), self.source.name, file_digest(self.source), self.options)

    def run(self) -> list[Path]:
        from eyas.compiler.frontends.sources import import_source
        from eyas.compiler.ir.text.files import write_text

        weights = Path(f"{self.output}.weights")
        weights.unlink(missing_ok=True)
        module = import_source(self.source, self.options)
        write_text(module, self.output, max_inline_bytes=0, debug_info=True)
        return [weights] * weights.exists()


@dataclass(eq=False)
class Compile(Step):
    action = "compile"
    source: Path
    config: CompileConfig
    entry_function: str | None

    @functools.cached_property
    def request(self) -> CompileRequest:
        """Worked out where the build starts, so that no worker's own CPU decides a target."""
        request = compile_request(self.config)
        targets = tuple(map(resolve_target, request.targets or ["llvm-cpu"]))
        return dataclasses.replace(request, targets=targets)

    def key(self) -> str:
        source = self.source.name, file_digest(self.source)
        return digest(compiler_digest(), source, self.request, self.entry_function)

    def run(self) -> list[Path]:
        with atomic_file(self.output) as file:
            # The tree is a cache already, and a second copy would push out the user's modules.
            compile_to_file(self.source, file, self.request, cache=False)
            names = [f.name for f in ModuleFile.map(file, str(self.output)).program.functions]
            if self.entry_function not in (None, "", *names):
                raise SuiteError(unknown_name("function", self.entry_function, names))
        return []


def plan_steps(
    configs: Iterable[ModuleGenerationConfig], root: Path
) -> dict[Step | None, list[Step]]:
    """Every step in order, with those that wait for it. The first steps wait for `None`."""
    configs = list(configs)
    sources = generate_model_artifacts_root(root, (c.imported_model.model for c in configs))
    followers: dict[Step | None, list[Step]] = {None: []}

    def add(step: Step, after: Step | None) -> Step:
        followers[after].append(step)
        followers[step] = []
        return step

    for directory in generate_artifacts_root(root, sources, configs).model_dir_map.values():
        model: Model = directory.imported_model_artifact.imported_model.model
        source = Path(sources.model_artifact_map[model.id].file_path).absolute()
        mlir, last = Path(directory.imported_model_artifact.file_path).absolute(), None
        if model.hub_file:
            folder = Path(download_folder(model, root))
            last = add(Fetch(model.id, None, source, model.hub_file, folder), last)
        if model.source_type != SourceType.MLIR:
            last = add(Import(model.id, source, mlir, ImportOptions(model.input_shapes)), last)
        for id, module in directory.module_dir_map.items():
            path, config = Path(module.module_path), module.compile_config
            add(Compile(f"{model.id}/{id}", mlir, path, config, model.entry_function), last)
    return followers


def run_step(step: Step, key: str) -> str | None:
    """Gives the message of a failure: text survives the way back from any worker."""
    try:
        with recording(step.source) as dependencies:
            if step.key() != key:
                raise CompileError(
                    f"the worker's Eyas, libraries or {step.source} differ from those of the "
                    "process that started the build"
                )
            step.output.parent.mkdir(parents=True, exist_ok=True)
            others = step.run()
        stamps.write_stamp(step.output, key, step.source, dependencies.names, others)
        if not dependencies.unchanged():
            raise CompileError(f"{step.source} changed while it was read; build again")
    except EyasError as error:
        return str(error)
    except OSError as error:
        return str(file_error(step.action, error.filename or step.label, error))
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None
