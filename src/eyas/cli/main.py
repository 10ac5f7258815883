"""The `eyas` command: its table of commands, and how each kind of failure ends it."""

import atexit
import faulthandler
import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any, Final, NoReturn

import click

from eyas.cli.messages import report_error
from eyas.errors import EyasError, unknown_name
from eyas.version import __version__

# `eyas NAME` is `command` in the module `eyas.cli.NAME`, which is imported only when it is used.
COMMANDS: Final = {
    "compile": "Compile a model to a module file.",
    "run": "Call a model or a module, and print or save its results.",
    "bench": "Measure the latency of a model or a module.",
    "profile": "Time each dispatch of a model or a module.",
    "verify": "Find the first dispatch that diverges from the reference or makes a NaN.",
    "inspect": "Show what a module file holds.",
    "opt": "Run passes on IR text.",
    "check": "Run MLIR test files that hold `check` ops.",
    "generate": "Generate text with a Hugging Face language model.",
    "suite": "Build and benchmark many models under many configurations.",
    "corpus": "Split and group corpora of LLVM bitcode.",
}
_ALLOCATIONS_BEFORE_COLLECTION: Final = 200_000


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:  # A shell is completing a word.
                return None
            ctx.fail(unknown_name("command", cmd_name, list(COMMANDS)))
        command: click.Command = importlib.import_module(f"eyas.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()  # Here, where a full disk or a closed pipe can still be handled.
            return result
        except BrokenPipeError:
            raise  # click ends quietly.
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(128 + signal.SIGINT)
        except (EyasError, OSError, MemoryError) as error:
            report_error(error)
            _drop_unwritable_output()
            ctx.exit(1)


def _drop_unwritable_output() -> None:
    """Otherwise Python tries again as it exits, and prints an exception."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="eyas")
def cli() -> None:
    """Compile machine-learning models ahead of time, and run them."""


def _unwind(number: int, frame: FrameType | None) -> NoReturn:
    sys.exit(128 + number)


def main(arguments: Sequence[str] | None = None) -> None:
    if sys.__stderr__ is not None:
        faulthandler.enable(sys.__stderr__)  # LLVM and native code can end the process.
    signal.signal(signal.SIGTERM, _unwind)  # So that no partial file stays behind.
    # Looking for cycles, during imports and as the process ends, would be a tenth of a compile.
    gc.set_threshold(_ALLOCATIONS_BEFORE_COLLECTION)
    atexit.register(gc.freeze)
    cli.main(arguments, prog_name="eyas")
