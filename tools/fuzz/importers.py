"""Coverage-guided fuzzing of the importers, with atheris. See docs/serving.md.

    PYTHONPATH=tests python tools/fuzz/importers.py mlir|onnx FINDINGS CORPUS [libFuzzer's options]

A finding is anything but a verified module or an `EyasError`. The search goes on after one: the
smallest input for each place in our code is kept in FINDINGS, with its traceback.
"""

import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import atheris
import onnx
from google.protobuf.message import DecodeError

with atheris.instrument_imports(include=["eyas"]):
    import eyas.compiler.pipeline  # noqa: F401
    from eyas.compiler.frontends import mlir  # noqa: F401
    from eyas.compiler.frontends import onnx as _onnx  # noqa: F401
    from eyas.errors import EyasError

from support.mutated_onnx import import_mutated_model, mutated_model
from support.mutated_text import import_mutated_text, mutated_text

_CPU_SECONDS = 10  # For one input, with the instrumentation slowing it some five times.
_MEMORY_BYTES = 3 << 30


class Hang(BaseException):
    pass


def _on_timer(*_):
    raise Hang(f"not done after {_CPU_SECONDS} s of CPU time")


def _keep(folder, data, error):
    frames = [f for f in traceback.extract_tb(error.__traceback__) if "/eyas/" in f.filename]
    front_end = [f for f in frames if "/frontends/" in f.filename or "/text/" in f.filename]
    places = (f"{Path(f.filename).stem}.{f.name}" for f in (*front_end[-1:], *frames[-1:]))
    if isinstance(error, Hang):
        places = [next(places)]
    path = folder / "-".join([type(error).__name__, *places])
    if not path.exists() or len(data) < path.stat().st_size:
        path.write_bytes(data)
        Path(f"{path}.log").write_text("".join(traceback.format_exception(error))[-6000:])


def main(kind, findings, corpus, *options):
    folder, scratch = Path(findings), Path(tempfile.mkdtemp()) / "mutated.onnx"
    folder.mkdir(parents=True, exist_ok=True)
    others = [path.read_bytes() for path in sorted(Path(corpus).iterdir())]

    def check(data):
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        try:
            if kind == "mlir":
                import_mutated_text(data.decode(errors="replace"))
            else:
                scratch.unlink(missing_ok=True)  # The last one may still be mapped.
                scratch.write_bytes(data)
                import_mutated_model(scratch)
        except EyasError:
            pass
        except (Exception, Hang) as error:
            _keep(folder, data, error)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def mutate(data, max_size, seed):
        rng = random.Random(seed)
        if rng.random() < 0.1:
            return atheris.Mutate(data, max_size)
        if kind == "mlir":
            text, other = (x.decode(errors="replace") for x in (data, rng.choice(others)))
            return mutated_text(text, rng, other).encode()[:max_size]
        try:
            model = onnx.ModelProto.FromString(data)
        except DecodeError:
            model = onnx.ModelProto()
        return mutated_model(model, rng).SerializeToString()[:max_size]

    warnings.simplefilter("error", RuntimeWarning)
    signal.signal(signal.SIGPROF, _on_timer)
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    defaults = ["-max_len=8000", "-len_control=0", "-rss_limit_mb=0", "-mutate_depth=2"]
    atheris.Setup([sys.argv[0], corpus, *defaults, *options], check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
