import json
import sys

import numpy as np
import pytest
from support.greedy_models import greedy_models
from support.onnx_models import parse_model
from support.processes import run_python

import eyas
from eyas.compiler import limits

_SCRIPT = """
    import json, pathlib, sys
    from support.greedy_models import greedy_models
    from support.processes import cap_memory
    import eyas

    outcomes, path = {}, pathlib.Path(sys.argv[1], "greedy.mlir")
    for name, (source, _) in greedy_models().items():
        if isinstance(source, str):
            path.write_text(source)
        try:
            eyas.compile(path if isinstance(source, str) else source, cache=False)
            outcomes[name] = None
        except (eyas.InvalidModelError, eyas.UnsupportedModelError) as error:
            outcomes[name] = str(error)
        if len(outcomes) == 1:  # The compiler's libraries are loaded now.
            cap_memory(500 << 20)
    print(json.dumps(outcomes))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it caps the address space")
def test_a_tiny_source_that_asks_for_much_compiles_or_is_refused_under_a_memory_cap(tmp_path):
    outcomes = json.loads(run_python(_SCRIPT, tmp_path))
    for name, (_, refusal) in greedy_models().items():
        assert refusal in outcomes[name] if refusal else outcomes[name] is None, name


def test_what_is_too_large_to_fold_is_computed_in_the_call():
    steps = "\n".join(f"v{i + 1} = Concat<axis = 0>(v{i}, v{i})" for i in range(25))
    model = eyas.compile(
        parse_model(f"""g (int64[3] ids) => (y) {{
            v0 = Constant<value_floats = [1.0, 2.0, 3.0]>()  {steps}  y = Gather(v25, ids) }}""")
    )
    assert len(model.file.data) < 4 * (3 << 25)
    np.testing.assert_array_equal(model([0, (3 << 24) + 1, -1]), [1, 2, 3])


@pytest.mark.parametrize("suffix", [".mlir", ".onnxtxt"])
def test_a_huge_text_is_refused_unread(tmp_path, suffix):
    with (path := tmp_path / f"huge{suffix}").open("wb") as file:
        file.truncate(limits.MAX_TEXT_BYTES << 4)  # It takes no room on the disk.
    with pytest.raises(eyas.UnsupportedModelError, match=r"the number of bytes in .*huge"):
        eyas.compile(path)


def test_the_largest_rank_runs():
    ones = ", ".join(["1"] * (limits.MAX_RANK - 1))
    model = eyas.compile(
        parse_model(f"""g (float[{ones}, 2] x) => (y) {{
            c = Constant<value = float[{ones}, 2] {{3, 4}}>()  e = Neg(c)  y = Add(x, e) }}""")
    )
    x = np.float32([1, 5]).reshape(model.inputs[0].shape)
    assert model(x).reshape(-1).tolist() == [-2, 1]
