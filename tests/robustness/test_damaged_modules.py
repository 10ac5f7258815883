"""`EYAS_DAMAGED_MODULES=5000` tries more of them."""

import io
import os
import random
import struct
import zipfile

import pytest
from support.samples import transformer_model

import eyas
from eyas.format.file import FORMAT_VERSION, MAGIC

_HEADER_BYTES = 48


def cut_short(data, draw):
    return data[: draw.randrange(1, draw.choice([_HEADER_BYTES + 9, len(data)]))], "is cut short"


def with_a_byte_changed(data, draw):
    position = draw.randrange(draw.choice([_HEADER_BYTES, len(data), len(data)]))
    data[position] ^= draw.randrange(1, 256)
    # The header's own fields can only be taken at their word.
    causes = ["is not an Eyas module", "is damaged", "is damaged", "is damaged|is cut short"]
    return data, causes[position // 8] if position < 32 else "its checksum does not match"


def with_a_run_overwritten(data, draw):
    start = draw.randrange(_HEADER_BYTES, len(data) - 600)
    data[start : start + 512] = draw.randbytes(512)
    return data, "its checksum does not match"


def with_bytes_appended(data, draw):
    return data + draw.randbytes(draw.choice([1, 7, 4096])), "is damaged: it has"


def of_a_newer_format(data, draw):
    version = FORMAT_VERSION + draw.randrange(1, 100)
    rest = draw.choice([data[16:], draw.randbytes(200)])
    return MAGIC + struct.pack("<Q", version) + rest, f"format version {version}.*upgrade Eyas"


def like_a_vmfb(data, draw):
    """IREE writes a zip archive, or a bare FlatBuffer after its size."""
    bare = struct.pack("<II4s", 200, 8, b"IREE") + draw.randbytes(192)
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as writer:
        writer.writestr("module.fb", bare)
    return draw.choice([bare, archive.getvalue()]), r"IREE's \.vmfb"


_DAMAGES = [*[cut_short] * 4, *[with_a_byte_changed] * 10, *[with_a_run_overwritten] * 2]
_DAMAGES += [with_bytes_appended, with_bytes_appended, of_a_newer_format, like_a_vmfb]


def test_a_damaged_module_is_refused_with_the_cause(tmp_path):
    whole, path = eyas.compile(transformer_model()[0]).file.data[:], tmp_path / "m.eyas"
    for seed in range(int(os.environ.get("EYAS_DAMAGED_MODULES", "500"))):
        draw = random.Random(seed)
        data, cause = draw.choice(_DAMAGES)(bytearray(whole), draw)
        path.write_bytes(data)
        for source in data, path:
            with pytest.raises(eyas.InvalidModuleError, match=cause):
                eyas.load(source)
