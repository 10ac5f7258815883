"""From a model's name or folder to a compiled `LanguageModel`, through the cache."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Final

from eyas.errors import ArgumentError, FileAccessError, InvalidModelError, MissingFileError
from eyas.extras import import_extra
from eyas.format.mapping import ModuleFile
from eyas.runtime.module import Module, run_options
from eyas.tools.generate.model import LanguageModel

# A cache takes memory only as it fills, but its addresses are reserved, also during the export.
DEFAULT_CONTEXT: Final = 8192
_PATTERNS: Final = ("*.json", "*.safetensors", "*.jinja", "*.txt", "*.model")


def load(
    source: str | os.PathLike[str],
    *,
    weights: str | None = None,
    context: int | None = None,
    targets: Sequence[str] = (),
    device: str = "cpu",
    threads: int | None = None,
    cache: bool = True,
    on_step: Callable[[str], None] = lambda step: None,
) -> LanguageModel:
    """`source` is a model's name on the Hugging Face hub, its folder, or a file that was saved.

    `context` is how many tokens a prompt and its answer may have together. The other options are
    those of `eyas.compile` and `eyas.load`.
    """
    options = run_options(device, threads)
    if os.path.isfile(source):
        if weights or context or targets:
            raise ArgumentError(f"{source} is compiled already, with its weights and its context")
        return LanguageModel(Module(ModuleFile.open(source), options))
    if context is not None and not (isinstance(context, int) and context >= 8):
        raise ArgumentError(f"the context must be 8 tokens or more, not {context!r}")
    on_step("fetch")
    folder = Path(source) if os.path.isdir(source) else _download(os.fspath(source))
    file = _compile(folder, weights, context, tuple(targets), cache, on_step)
    return LanguageModel(Module(file, options))


def _download(name: str) -> Path:
    hub = import_extra("huggingface_hub", "hub")
    try:
        return Path(hub.snapshot_download(name, allow_patterns=_PATTERNS, ignore_patterns="*/*"))
    except ValueError:
        raise MissingFileError(f"{name} is not a file, a folder or a name on the hub") from None
    except Exception as error:  # The hub's errors, and its HTTP library's, have no common base.
        cause = str(error).strip().partition("\n")[0]
        raise FileAccessError(f"{name} is no folder, and cannot be fetched: {cause}") from error


def _compile(
    folder: Path,
    weights: str | None,
    context: int | None,
    targets: tuple[str, ...],
    cache: bool,
    on_step: Callable[[str], None],
) -> ModuleFile:
    from eyas.api import CompileRequest, compile_and_map
    from eyas.compiler.cache.digests import file_digest, library_version
    from eyas.compiler.cache.recipe import Recipe
    from eyas.compiler.frontends.options import ImportOptions

    files = sorted(path for pattern in _PATTERNS for path in folder.glob(pattern) if path.is_file())
    if folder / "config.json" not in files or not any(f.suffix == ".safetensors" for f in files):
        raise InvalidModelError(f"{folder} needs a config.json and weights as .safetensors")

    def export() -> tuple[dict[str, Any], dict[str, str]]:
        on_step("export")
        import_extra("torch", "torch")
        import_extra("transformers", "hub")
        from eyas.tools.generate.exporting import export_step

        program, vocabulary = export_step(folder, context, DEFAULT_CONTEXT)
        return {"prefill": program, "decode": program}, vocabulary.as_metadata()

    contents = [(path.name, file_digest(path)) for path in files] if cache else None
    key = contents, context, library_version("torch"), library_version("transformers")
    request = CompileRequest(targets, ImportOptions({"decode.tokens": (1,)}), weights)
    return compile_and_map(Recipe(key, export), request, cache=cache, on_step=on_step)
