"""What the files of a library are called. A stem is a name without its ending."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from tunemerge.gemm.hardware import architectures_in

PLAIN_ENDING = ".dat"
COMPRESSED_ENDING = ".dat.zlib"
ASSEMBLY_ENDING = ".co"
SOURCE_ENDING = ".hsaco"
MERGED_STEM = "TensileLibrary"
FILE_GLOB = "Tensile*Library*"  # every root, part and Mapping file
FOLDER_GLOB = "gfx*/"  # where a library has a folder for each architecture
_ROOT_STEM = re.compile(rf"{MERGED_STEM}(?:_(?P<lazy>lazy_)?(?P<architecture>gfx[0-9a-z]+))?")


class Root(NamedTuple):
    """What the name says of a file that the runtime starts from."""

    is_master: bool  # its tree leads to parts, which hold the solutions
    architecture: str | None  # None for a merged library


def is_library_file(name: str | Path) -> bool:
    return str(name).endswith((PLAIN_ENDING, COMPRESSED_ENDING))


def is_code_object(name: str) -> bool:
    return name.endswith((ASSEMBLY_ENDING, SOURCE_ENDING))


def is_needed_on(architecture: str, name: str) -> bool:
    """Whether a file serves an architecture. One that names none serves them all."""
    return architecture in (architectures_in(name) or [architecture])


def is_foreign(name: str, is_alone: bool) -> bool:
    """Whether a .dat file is no solution library. One that is given alone need not be named as in an install."""
    base = posixpath.basename(name)
    return "ExtOpLibrary" in base if is_alone else not fnmatchcase(base, FILE_GLOB)


def is_compressed(name: str | Path) -> bool:
    return str(name).endswith(".zlib")


def is_mapping(name: str) -> bool:
    return stem(name).endswith("Mapping")


def ending(compressed: bool) -> str:
    return COMPRESSED_ENDING if compressed else PLAIN_ENDING


def stem(name: str) -> str:
    return name.removesuffix(".zlib").removesuffix(PLAIN_ENDING)


def base_stem(name: str) -> str:
    """The stem without its folders, which is how placeholders and Mapping files name a part."""
    return stem(posixpath.basename(name))


def master_stem(architecture: str) -> str:
    return f"{MERGED_STEM}_lazy_{architecture}"


def per_architecture_stem(architecture: str) -> str:
    return f"{MERGED_STEM}_{architecture}"


def mapping_stem(architecture: str) -> str:
    return f"TensileLiteLibrary_lazy_{architecture}_Mapping"


def helper_object(architecture: str) -> str:
    """The code object with the kernels that run before and after a GEMM's own."""
    return f"Kernels.so-000-{architecture}{SOURCE_ENDING}"


def root_among(names: Iterable[str], architecture: str) -> str | None:
    """The file that a GPU starts from. Follows the order of `initialize` in rocBLAS's tensile_host.cpp."""
    by_stem = {base_stem(name): name for name in names}
    stems = (master_stem(architecture), per_architecture_stem(architecture), MERGED_STEM)
    return next((by_stem[each] for each in stems if each in by_stem), None)


def as_root(name: str) -> Root | None:
    """What a name says of a root, or None for a part or a Mapping file."""
    found = _ROOT_STEM.fullmatch(base_stem(name))
    return Root(bool(found["lazy"]), found["architecture"]) if found else None
