import os

import pytest
from support.cuda_programs import assert_gpu_agrees
from support.random_graphs import RandomGraph

# EYAS_SEEDS=1000:5000 searches further.
SEEDS = range(*map(int, os.environ.get("EYAS_SEEDS", "0:30").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_agrees_with_numpy(gpu, seed):
    graph = RandomGraph(seed)
    assert_gpu_agrees(gpu, graph.module, *graph.calls())
