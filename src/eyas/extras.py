"""The libraries that only some features need."""

import importlib
from typing import Any

from eyas.errors import MissingExtraError


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"cannot import {module} ({error}); install Eyas with its `{extra}` extra"
        ) from error
