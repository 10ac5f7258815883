"""Tells MLIR that needs importing from the compiler's own IR."""

import re
from typing import Final

_OWN: Final = r"graph|control|size|flow(?!\.tensor\.)|hal|vm"
_FOREIGN: Final = (
    r"stablehlo|chlo|mhlo|vhlo|linalg|tensor|arith|math|scf|check|util|flow|tosa|torch"
)
# Strings and comments are matched only so that nothing inside them is.
_EVIDENCE: Final = re.compile(
    rf'(?<![\w$.@%#!])"?(?:(?P<own>{_OWN})|(?P<foreign>{_FOREIGN}))\.[\w.]++"?(?!\s*+=)'
    r"|(?P<ours>tensor<[\dx]*+\{|\b(?:in|out)put_names\s*+=\s*+\[)"
    r'|"(?:[^"\\\n]++|\\.)*+"|//.*+'
)


def is_foreign(text: str) -> bool:
    """The first op of a known dialect decides. With only functions, either reader will do."""
    for found in _EVIDENCE.finditer(text):
        if found.lastgroup:
            return found.lastgroup == "foreign"
    return True
