import json
import sys

import numpy as np
import onnx
import pytest

from benchmarks import report
from benchmarks.models import MODELS, relative_error, sentences
from benchmarks.speed import Comparison, Measures
from eyas.tools.profile import MachineLimits

QUICKLY = ("--engine=onnxruntime", "--rounds=1", "--seconds=0.01")


@pytest.fixture
def benchmark_mlp(checkout, run, tmp_path):
    def benchmark_mlp(command, *options, status=0):
        arguments = command, "mlp", f"--models={tmp_path}", *options
        return run(sys.executable, "-m", "benchmarks", *arguments, cwd=checkout, status=status)

    return benchmark_mlp


def test_speed_compares_checked_engines(benchmark_mlp, tmp_path):
    printed = benchmark_mlp("speed", *QUICKLY, f"--json={tmp_path / 'out.json'}")
    (mlp,) = json.loads((tmp_path / "out.json").read_text())["models"]
    own, peer = mlp["engines"]["eyas"], mlp["engines"]["onnxruntime"]
    assert mlp["failures"] == {}
    assert own["error"] < 1e-6
    assert mlp["flops"] == pytest.approx(2 * (32 * 64 + 64 * 64 + 64 * 8), rel=0.03)
    assert mlp["ratios"]["speed"] == peer["latency_seconds"] / own["latency_seconds"]
    assert f"{mlp['ratios']['speed']:.2f}" in printed


def test_agreement_passes_on_the_mlp(benchmark_mlp):
    assert benchmark_mlp("agreement").splitlines()[-1].split()[-2] == "ok"


@pytest.mark.parametrize("command", [("speed", *QUICKLY), ("agreement",)], ids=lambda c: c[0])
def test_a_refused_model_is_reported(benchmark_mlp, tmp_path, command):
    path = MODELS["mlp"].fetch(tmp_path)
    model = onnx.load(path)
    # An op that only ONNX Runtime has.
    model.graph.node[1].op_type, model.graph.node[1].domain = "Unique", "com.microsoft"
    model.opset_import.add(domain="com.microsoft", version=1)
    onnx.save(model, path)
    printed = benchmark_mlp(*command, status=1)
    assert "FAILED" in printed
    assert "Unique" in printed.partition("mlp failed in eyas: ")[2].splitlines()[0]


def test_a_wrong_answer_earns_no_ratio():
    def comparison(error):
        engines = {
            "eyas": Measures("default", 1.0, 1.0, 1.0, 1.0, error),
            "onnxruntime": Measures("default", 3.0, 1.0, 1.0, None, 0.0),
            "openvino": Measures("default", 2.0, 1.0, 1.0, None, 0.0),
        }
        return [Comparison("mlp", 2.0, 1e-4, 1000, engines, {})], MachineLimits(1, 1.0, 1.0), {}

    assert report.as_json(*comparison(1e-5))["models"][0]["ratios"]["speed"] == 2.0
    assert report.as_json(*comparison(1e-3))["models"][0]["ratios"]["speed"] is None
    assert "WRONG" in report.as_text(*comparison(1e-3))


def test_the_error_is_that_of_the_worst_output():
    ones = np.ones(4, np.float32)
    assert relative_error([ones, 1.5 * ones], [ones, ones]) == 0.5
    assert relative_error([ones, np.nan * ones], [ones, ones]) == np.inf
    assert relative_error([ones[None]], [ones]) == np.inf


def test_a_batch_of_sentences_has_padding():
    lengths = sentences(np.random.default_rng(0), 3, 37)["attention_mask"].sum(axis=1)
    assert lengths[0] == 37
    assert (lengths[1:] > 0).all() and (lengths[1:] < 37).all()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_short_soak_gives_right_results(checkout, run):
    printed = run(
        sys.executable, "-m", "benchmarks.soak", "--threads=1", "--calls=200", cwd=checkout
    )
    assert "| 200 | 0 |" in printed
