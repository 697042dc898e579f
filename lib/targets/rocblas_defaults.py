"""What rocBLAS does by itself in each release. Its `.dat` files do not show it, so it is told from the install."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_FIRST_ROCM, _FIRST_SONAME = 7, 5  # of `SINCE_ROCM_7`


class RocblasDefaults(NamedTuple):
    """None is not known."""

    allows_atomics: bool | None = None
    has_gemv_path: bool | None = None

    @property
    def example_release(self) -> str:
        """A release of ROCm that has these defaults."""
        return str(_FIRST_ROCM if self.has_gemv_path else _FIRST_ROCM - 1)


BEFORE_ROCM_7 = RocblasDefaults(allows_atomics=True, has_gemv_path=False)
SINCE_ROCM_7 = RocblasDefaults(allows_atomics=False, has_gemv_path=True)


def defaults_in_rocm(major: int) -> RocblasDefaults:
    return SINCE_ROCM_7 if major >= _FIRST_ROCM else BEFORE_ROCM_7


def defaults_of_install(library: str | Path) -> RocblasDefaults:
    """The defaults of the rocBLAS that a library's folder or file belongs to, or that its links lead to."""
    for folder in _places(Path(library).absolute()):
        if len(found := set(_told_around(folder))) == 1:
            return found.pop()
    return RocblasDefaults()


def _places(library: Path) -> Iterator[Path]:
    """The folders that the files really lie in, and then the named one."""
    folder = library.parent if library.is_file() else library
    if folder.is_dir():
        with os.scandir(folder) as entries:
            links = [entry.path for entry in entries if entry.is_symlink()]
        if links:
            yield Path(min(links)).resolve().parent
    yield folder.resolve()
    yield folder


def _told_around(folder: Path) -> Iterator[RocblasDefaults]:
    """What the files around `rocblas/library`, or around an architecture's folder in it, say."""
    found = re.fullmatch(r"(.*)/rocblas/(?:(\d+)[\d.]*/)?library(?:/[^/]+)?", folder.as_posix())
    if not found:
        return
    libraries, debian_version = Path(found[1]), found[2]
    names = (re.match(r"librocblas\.so\.(\d+)", path.name) for path in libraries.glob("librocblas.so.*"))
    for soname in [debian_version] if debian_version else [name[1] for name in names if name]:
        yield SINCE_ROCM_7 if int(soname) >= _FIRST_SONAME else BEFORE_ROCM_7
    # A PyTorch wheel has librocblas.so with no number, and states its release in torch/version.py.
    if (version_file := libraries.parent / "version.py").is_file():
        for major in re.findall(rb"(?m)^hip\b.*= *['\"](\d+)\.", version_file.read_bytes()):
            yield defaults_in_rocm(int(major))
