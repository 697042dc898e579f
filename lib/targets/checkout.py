"""The version of the hipBLASLt checkout that holds some logic."""

import os
import re
from pathlib import Path

from tunemerge.util import files

_COMMENT = re.compile(r"#.*")
_PROJECT = re.compile(r"\bproject\s*\(\s*hipblaslt[\s)]", re.IGNORECASE)
# ROCm/hipBLASLt sets the first variable, and rocm-libraries the second. CMake's own way is the third.
_VERSION = re.compile(
    r"\b(?:set\s*\(\s*(?:VERSION_STRING|HIPBLASLT_PROJECT_VERSION)|project\s*\(\s*hipblaslt\s[^)]*?\bVERSION)"
    r'\s+"?(\d{1,4}(?:\.\d{1,4}){1,3})',
    re.IGNORECASE,
)


def checkout_version(logic: str | Path) -> str | None:
    """Such as 1.1.0, from the nearest CMakeLists.txt of the project hipblaslt. None outside a checkout."""
    place = Path(logic).resolve()
    for folder in (place, *place.parents):
        path = folder / "CMakeLists.txt"
        if os.path.isfile(path) and os.access(path, os.R_OK):
            # It may be any project's file, in any encoding.
            text = _COMMENT.sub("", files.read_bytes(path).decode("latin-1"))
            if _PROJECT.search(text):
                found = _VERSION.search(text)
                return found[1] if found else None
    return None
