"""Eyas as a user gets it: in a new environment, outside the checkout, with no C compiler."""

import re
import shutil
import sys

import pytest

import eyas

pytestmark = pytest.mark.slow


@pytest.fixture
def install_and_use(checkout, run, tmp_path):
    def install_and_use(requirement):
        run(sys.executable, "-m", "venv", "venv")
        scripts = tmp_path / "venv/bin"
        if git := shutil.which("git"):
            (scripts / "git").symlink_to(git)
        alone = {"PATH": str(scripts), "XDG_CACHE_HOME": str(tmp_path / "cache")}
        run("pip", "install", requirement, PATH=alone["PATH"])
        shutil.copytree(checkout / "examples/digits", tmp_path, dirs_exist_ok=True)

        assert run("python", "-c", "import eyas; print(eyas)", **alone).count(str(tmp_path)) == 1
        run("eyas", "compile", "digits.onnx", "-o", "digits.eyas", **alone)
        assert "1x10xf32" in run("eyas", "run", "digits.eyas", "--input=1x8x8xf32=0", **alone)
        assert "10 of 10" in run("python", "classify.py", "digits.eyas", **alone)

    return install_and_use


def test_a_wheel_compiles_and_runs_a_model(checkout, run, tmp_path, install_and_use):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir=dist", checkout)
    (wheel,) = (tmp_path / "dist").glob("eyas-*-py3-none-any.whl")
    install_and_use(wheel)


def test_a_git_url_compiles_and_runs_a_model(checkout, install_and_use):
    if not (checkout / ".git").exists():
        pytest.skip("this is not a git checkout")
    install_and_use(f"git+{checkout.as_uri()}")


def test_the_runtime_alone_runs_a_module_and_says_what_compiling_needs(checkout, run, tmp_path):
    """The packages are those that docs/serving.md tells users to install."""
    manual = (checkout / "docs/serving.md").read_text()
    (packages,) = re.findall(r"^pip install (.*?) +# what the runtime needs$", manual, re.MULTILINE)
    shutil.copytree(checkout / "examples/digits", tmp_path, dirs_exist_ok=True)
    eyas.compile(tmp_path / "digits.onnx").save(tmp_path / "digits.eyas")
    run(sys.executable, "-m", "venv", "venv")
    alone = {"PATH": str(tmp_path / "venv/bin")}
    run("pip", "install", "--no-deps", checkout, **alone)
    run("pip", "install", *packages.split(), **alone)

    assert not re.search("llvmlite|onnx", run("pip", "list", **alone))
    assert "10 of 10" in run("python", "classify.py", "digits.eyas", **alone)
    assert "1x10xf32" in run("eyas", "run", "digits.eyas", "--input=1x8x8xf32=0", **alone)
    script = "import eyas\ntry: eyas.compile('digits.onnx')\nexcept eyas.EyasError as e: print(e)"
    shell = ("/bin/sh", "-c", "eyas compile digits.onnx -o again.eyas 2>&1")
    for message in run("python", "-c", script, **alone), run(*shell, status=1, **alone):
        assert "compiling needs llvmlite and onnx" in message
        assert "without `--no-deps`" in message
        assert "Traceback" not in message
