"""The named ops of linalg that reduce, as data: a letter for each loop, a word for each operand.

In a window op, each of the letters d, h and w in the first operand stands for a position times its
stride plus a tap times its dilation. In the second it is the tap, and in the output the position.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

SPATIAL_LETTERS: Final = "dhw"


@dataclass(frozen=True)
class Row:
    words: str
    is_window: bool = False
    # Two more inputs are the zero points of the first two.
    is_quantized: bool = False
    # For pooling, whose second operand only gives the size of the window.
    pooling: str | None = None
    is_unsigned: bool = False


_CONTRACTIONS: Final = {
    "dot": "k k -",
    "matvec": "mk k m",
    "vecmat": "k kn n",
    "matmul": "mk kn mn",
    "matmul_transpose_a": "km kn mn",
    "matmul_transpose_b": "mk nk mn",
    "batch_matvec": "bmk bk bm",
    "batch_vecmat": "bk bkn bn",
    "batch_matmul": "bmk bkn bmn",
    "batch_matmul_transpose_a": "bkm bkn bmn",
    "batch_matmul_transpose_b": "bmk bnk bmn",
    "batch_reduce_matmul": "bmk bkn mn",
    "mmt4d": "mkMK nkNK mnMN",
    "batch_mmt4d": "bmkMK bnkNK bmnMN",
    "contract": "",  # It must state its maps.
}
# The name of each is made from its first two words.
_CONVOLUTIONS: Final = (
    "nwc wcf nwf",
    "ncw fcw nfw",
    "nhwc hwcf nhwf",
    "nhwc fhwc nhwf",
    "nchw fchw nfhw",
    "ngchw fgchw ngfhw",
    "ngchw gfchw ngfhw",
    "nhwgc gfhwc nhwgf",
    "ndhwc dhwcf ndhwf",
    "ncdhw fcdhw nfdhw",
)
_DEPTHWISE_CONVOLUTIONS: Final = (
    "nwc wc nwc",
    "ncw cw ncw",
    "nwc wcm nwcm",
    "nhwc hwc nhwc",
    "nchw chw nchw",
    "nhwc hwcm nhwcm",
    "ndhwc dhwc ndhwc",
    "ncdhw cdhw ncdhw",
    "ndhwc dhwcm ndhwcm",
)
_POOLING_LAYOUTS: Final = ("nwc", "ncw", "nhwc", "nchw", "ndhwc")


def spatial_letters(word: str) -> str:
    return "".join(letter for letter in word if letter in SPATIAL_LETTERS)


def _rows() -> Iterator[tuple[str, Row]]:
    """Every layout gets every variant, though no one version of MLIR has them all."""
    for name, words in _CONTRACTIONS.items():
        yield name, Row(words)
    for name in ("matmul", "batch_matmul"):
        yield f"quantized_{name}", Row(_CONTRACTIONS[name], is_quantized=True)
    yield "matmul_unsigned", Row(_CONTRACTIONS["matmul"], is_unsigned=True)
    for word in ("w", "hw", "dhw"):
        yield f"conv_{len(word)}d", Row(f"{word} {word} {word}", is_window=True)
    for stem, family in ("conv", _CONVOLUTIONS), ("depthwise_conv", _DEPTHWISE_CONVOLUTIONS):
        for words in family:
            image, filter, _ = words.split()
            name = f"{stem}_{len(spatial_letters(image))}d_{image}_{filter}"
            yield name, Row(words, is_window=True)
            yield f"{name}_q", Row(words, is_window=True, is_quantized=True)
    for layout in _POOLING_LAYOUTS:
        words = f"{layout} {spatial_letters(layout)} {layout}"
        yield f"pooling_{layout}_sum", Row(words, is_window=True, pooling="add")
        for combiner in ("min", "max"):
            name = f"pooling_{layout}_{combiner}"
            yield name, Row(words, is_window=True, pooling=combiner)
            yield f"{name}_unsigned", Row(words, is_window=True, pooling=combiner, is_unsigned=True)


ROWS: Final = {f"linalg.{name}": row for name, row in _rows()}
