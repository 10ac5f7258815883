import os
import shutil
from types import SimpleNamespace

import pytest
from support.cuda_programs import mock_gpu

import eyas
from eyas.runtime.cuda.driver import the_gpu


@pytest.fixture
def emulated():
    """The mock driver."""
    pytest.importorskip("cuda.bindings.driver")
    if shutil.which("cc") is None:
        pytest.skip("the emulator needs a C compiler")
    with mock_gpu() as api:
        yield api


@pytest.fixture
def real():
    try:
        capability = divmod(the_gpu().capability, 10)
    except eyas.ExecutionError as error:
        pytest.skip(f"needs a GPU: {error}")
    return SimpleNamespace(capability=capability, overruns=0, launched=None)


@pytest.fixture
def gpu(request):
    """The mock driver, or with EYAS_TEST_GPU=1 the real one."""
    return request.getfixturevalue("real" if os.environ.get("EYAS_TEST_GPU") else "emulated")
