"""The options that a configuration may set."""

from eyas.api import CompileRequest
from eyas.compiler.options import CompileOptions
from eyas.errors import unknown_name
from eyas.tools.suite.definitions import CompileConfig, SuiteError


def compile_request(config: CompileConfig) -> CompileRequest:
    kinds = {**dict.fromkeys(CompileOptions().switches(), bool), "weights": str}
    what, options = f"configuration {config.id!r}", dict(config.options)
    for name, value in options.items():
        if name not in kinds:
            raise SuiteError(f"{what}: {unknown_name('option', name, list(kinds))}")
        if not isinstance(value, kinds[name]):
            wanted = "true or false" if kinds[name] is bool else "a string"
            raise SuiteError(f"{what}: {name} must be {wanted}, not {value!r:.60}")
    weights = options.pop("weights", None)
    return CompileRequest(tuple(config.targets), weights=weights, options=CompileOptions(**options))
