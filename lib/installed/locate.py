"""Finding the library folders in a ROCm root or a Python environment."""

import glob
import os
from pathlib import Path

from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.workload import LIBRARY_NAMES

_PACKAGES = ("", "lib*/python*/*-packages/", "local/lib/python*/*-packages/", "Lib/site-packages/")
# The folders that hold `hipblaslt/` and `rocblas/`. A wheel loads its own build, so that counts before any other.
_IN_WHEELS = [packages + own for packages in _PACKAGES for own in ("torch/lib", "_rocm_sdk_libraries*/[lb]i[bn]")]
_IN_ROOTS = ("lib", "lib64", "bin", "lib/*-linux-gnu", "usr/lib/*-linux-gnu", "core-*/lib", ".")


def libraries_in(place: str) -> dict[Dialect, list[str]]:
    """The library folders of a root, an environment or its Python. There are none in a library's own folder."""
    if os.path.isfile(place) and os.path.basename(place).startswith("python"):
        place = str(Path(place).absolute().parents[1])
    found = {}
    for dialect, name in LIBRARY_NAMES.items():
        for patterns in (_IN_WHEELS, *([each] for each in _IN_ROOTS)):
            if folders := _folders(place, [f"{each}/{name.lower()}" for each in patterns]):
                found[dialect] = folders
                break
    return found


def _folders(place: str, patterns: list[str]) -> list[str]:
    """Each once, though links such as lib64 lead to it in several ways. Debian puts a version before `library`."""
    names = (
        name
        for pattern in patterns
        for ending in ("library/", "[0-9]*/library/")
        for name in sorted(glob.glob(f"{pattern}/{ending}", root_dir=place))
    )
    by_real_path: dict[str, str] = {}
    for path in (os.path.normpath(os.path.join(place, name)) for name in names):
        by_real_path.setdefault(os.path.realpath(path), path)
    return list(by_real_path.values())
