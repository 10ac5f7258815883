"""Users' files must open in every later version, so never regenerate first_image.eyas.

It is first_image.onnxtxt, with the first form of a CUDA image: one text, whose launches cannot
overlap.
"""

from pathlib import Path

import numpy as np
from support.cuda_programs import assemble, sample

import eyas
from eyas.format.cuda_image import Generation, Image

PATH = Path(__file__).with_name("first_image.eyas")


def test_the_first_form_of_image_opens_whole():
    (variant,) = eyas.load(PATH, device="cuda").program.variants
    image = Image.read(variant.image)
    launches = [launch for kernel in image.kernels for launch in kernel.launches]
    assert not image.may_overlap
    assert {launch.generation for launch in launches} == {Generation.ALL}
    assert {launch.entry for launch in launches} == assemble(image.ptx[Generation.ALL]).keys()


def test_the_first_form_of_image_runs(real):
    model, x = eyas.load(PATH, device="cuda"), sample(70, 2)
    weights = np.exp(x @ np.float32([[1, 2, 3], [4, 5, 6]]))
    for _ in range(3):
        np.testing.assert_allclose(model(x), weights / weights.sum(1, keepdims=True), rtol=1e-4)
