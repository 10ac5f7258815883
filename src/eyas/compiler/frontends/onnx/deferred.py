"""Imports `onnx` without `ml_dtypes`, which takes most of a second and which few models need."""

import importlib
import sys
from types import ModuleType
from typing import Any, Final

# The second is the only part of `onnx` that uses the first while it is being imported.
_DEFERRED: Final = ("ml_dtypes", "onnx._mapping")


class _StandIn(ModuleType):
    """Imports the real module when something in it is wanted."""

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            sys.modules.pop(self.__name__, None)


def import_onnx_package() -> None:
    """Only `onnx` keeps the stand-ins. A later import of either module gives the real one."""
    if "onnx" in sys.modules or "ml_dtypes" in sys.modules:
        return
    stand_ins = {name: _StandIn(name) for name in _DEFERRED}
    sys.modules.update(stand_ins)
    try:
        vars(importlib.import_module("onnx")).setdefault("_mapping", stand_ins["onnx._mapping"])
    finally:
        for stand_in in stand_ins.values():
            stand_in.withdraw()


import_onnx_package()
