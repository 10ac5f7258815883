import importlib.util

import pytest

if importlib.util.find_spec("torch") is None:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(autouse=True)
def fresh_pytorch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    torch.compiler.reset()
