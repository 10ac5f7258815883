"""Compiles a model whose inputs decide a rank or an axis, once a call says what they are."""

import contextlib
import functools
import threading
from collections.abc import Callable, Hashable, Mapping
from typing import Final

import numpy as np
from numpy.typing import ArrayLike

from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.frontends.specialization import ConstantsNeededError, SpecializationError
from eyas.errors import ArgumentError

# A caller who never repeats a value must not fill memory with modules.
_KEPT_VERSIONS: Final = 32


class Specializer[Compiled]:
    """Fixes the values or the sizes of just those inputs that the importer asks for.

    `defaults` reads the value of each input that a call may leave out. A model that needs nothing
    fixed is compiled at once, and is then `general`.
    """

    def __init__(
        self,
        compile: Callable[[ImportOptions], Compiled],
        defaults: Mapping[str, Callable[[], ArrayLike]] | None = None,
    ) -> None:
        self._compile = compile
        self._defaults = {name: functools.cache(read) for name, read in (defaults or {}).items()}
        self.bound_inputs: list[str] = []
        self.sized_inputs: list[str] = []
        self._versions: dict[Hashable, Compiled] = {}
        self._lock = threading.Lock()
        self.general: Compiled | None = None
        with contextlib.suppress(SpecializationError):
            self.general = compile(ImportOptions())

    def select(self, inputs: Mapping[str, ArrayLike]) -> tuple[Compiled, Mapping[str, ArrayLike]]:
        """The version that serves these inputs, and those of them that it still takes."""
        if self.general is not None:
            return self.general, inputs
        with self._lock:
            while True:
                try:
                    version = self._version(inputs)
                except SpecializationError as error:
                    self._learn(error)
                else:
                    return version, {n: x for n, x in inputs.items() if n not in self.bound_inputs}

    def _learn(self, error: SpecializationError) -> None:
        names = self.bound_inputs if isinstance(error, ConstantsNeededError) else self.sized_inputs
        if not (new := [name for name in error.inputs if name not in names]):
            raise error
        names += new

    def _version(self, inputs: Mapping[str, ArrayLike]) -> Compiled:
        def value(name: str) -> np.typing.NDArray[np.generic]:
            if name not in inputs and name not in self._defaults:
                raise ArgumentError(f"missing input {name!r}")
            return np.asarray(inputs[name] if name in inputs else self._defaults[name]())

        shapes = {name: value(name).shape for name in self.sized_inputs}
        constants = {name: value(name) for name in self.bound_inputs}
        key = (*shapes.items(), *((n, x.dtype, x.shape, x.tobytes()) for n, x in constants.items()))
        if key not in self._versions:
            self._versions[key] = self._compile(ImportOptions(shapes, constants))
            if len(self._versions) > _KEPT_VERSIONS:
                del self._versions[next(iter(self._versions))]
        return self._versions[key]
