"""Python functions that native code can call, and that no exception escapes."""

import ctypes
import functools
import types
from collections.abc import Callable, Generator
from typing import Any, Final

RESERVE_TYPE: Final = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)


def guarded_callback(
    function: Callable[[int, int, int], int], on_error: Callable[[BaseException], None]
) -> Any:
    """A `RESERVE_TYPE` that gives 0, and tells `on_error`, if anything is raised.

    A signal that came during native code has its handler run as the next Python function is
    entered, ahead of any `try` in it. ctypes would drop that KeyboardInterrupt and return rubbish.
    So the first Python code to run is a generator that waits inside its `try`, and the way there is
    all built-ins: ctypes makes a `Request` of the arguments, and asks for its value as an integer.
    """

    def serve() -> Generator[int, Any]:
        while True:
            try:
                request = yield 0
                while True:
                    request = yield function(*request.args)
            except GeneratorExit:
                return
            except BaseException as error:
                on_error(error)

    server = serve()
    next(server)

    class Request(BaseException):  # The built-in class that keeps any arguments.
        __index__ = property(functools.partial(types.MethodType, server.send))

    return RESERVE_TYPE(Request)
