"""A pytest plugin that keeps each small source which the tests import, as a seed for the fuzzer.

PYTHONPATH=. pytest -p tools.fuzz.seeds --seeds FOLDER tests/mlir_frontend tests/ir ...
"""

import hashlib
import re
from collections import Counter
from pathlib import Path

import pytest

from eyas.compiler.frontends.onnx import importer
from eyas.compiler.ir.text.scanner import Scanner

_MAX_BYTES = 6000  # Larger seeds only slow the search down.
_MAX_OF_ONE_TEST = 120
# They are most of a text from JAX.
_LOCATION = re.compile(r'^#loc.*\n| loc\((?:#loc\d*|unknown|"[^"]*")\)', re.MULTILINE)


def pytest_addoption(parser):
    parser.addoption("--seeds", type=Path, required=True)


_counts = Counter()


@pytest.fixture(autouse=True)
def _keep_seeds(request, monkeypatch):
    def keep(kind, data):
        path = request.config.getoption("seeds") / kind / hashlib.sha256(data).hexdigest()[:16]
        test = request.node.originalname
        if len(data) <= _MAX_BYTES and _counts[test] < _MAX_OF_ONE_TEST and not path.exists():
            _counts[test] += 1
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)

    start_scanning, read_model = Scanner.__init__, importer.read_model

    def keep_text(self, text, path):
        short = _LOCATION.sub("", text) if len(text) > _MAX_BYTES // 2 else text
        keep("mlir", short.encode(errors="replace"))
        start_scanning(self, text, path)

    def keep_model(source):
        model = read_model(source)
        if not model.mapped_weights:
            keep("onnx", model.proto.SerializeToString())
        return model

    monkeypatch.setattr(Scanner, "__init__", keep_text)
    monkeypatch.setattr(importer, "read_model", keep_model)
