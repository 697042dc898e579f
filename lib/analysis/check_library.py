"""Finding what would keep the runtime from loading a compiled library."""

import os
import posixpath
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from tunemerge.analysis.findings import Code, Finding
from tunemerge.compiler.unit import KINDS_THAT_NEED_ROWS
from tunemerge.gemm.hardware import architectures_in
from tunemerge.library import file_names, nodes, reader
from tunemerge.util import files


def library_files(root: str | Path) -> dict[str, str]:
    """As relative path -> path. An installed folder also has .dat files that are no solution libraries."""
    found = files.list_files(root, files.is_hidden)
    return {
        name: path
        for name, path in found.items()
        if file_names.is_library_file(name)
        and (os.path.isfile(root) or fnmatchcase(posixpath.basename(name), file_names.FILE_GLOB))
    }


def check_library_file(entry: tuple[str, str]) -> list[Finding]:
    """`entry` is an item of `library_files`. Raises `InputError` for a file that cannot be read."""
    name, path = entry
    if file_names.is_mapping(name):
        parts = [part for part in reader.read_mapping(path).values() if _has_its_master(part, path)]
        return list(_missing_parts(name, path, parts))
    library = reader.read_library(path)
    with reader.well_formed(path):
        leaves = nodes.leaves(library.tree)
        findings = list(_missing_parts(name, path, [leaf["value"] for leaf in leaves if nodes.is_placeholder(leaf)]))
        if (index := reader.first_dangling(library)) is not None:
            message = f"a table names solution {index}, which the file lacks. Compile the library again."
            findings.append(Finding(name, Code.DANGLING_ROW, message))
        for leaf in leaves:
            if (kind := nodes.kind_of(leaf)) in KINDS_THAT_NEED_ROWS and not nodes.indices_in(leaf):
                message = f"its {kind} table is empty, and the runtime fails on that. Compile the library again."
                findings.append(Finding(name, Code.EMPTY_TABLE, message, is_harmful=True))
    return findings


def _is_beside(stem: str, path: str) -> bool:
    endings = (file_names.PLAIN_ENDING, file_names.COMPRESSED_ENDING)
    return any(os.path.isfile(os.path.join(os.path.dirname(path), stem + ending)) for ending in endings)


def _has_its_master(part: str, path: str) -> bool:
    """One Mapping file may list all architectures, of which a package installs only some."""
    return any(_is_beside(file_names.master_stem(name), path) for name in architectures_in(part))


def _missing_parts(name: str, path: str, parts: Collection[str]) -> Iterator[Finding]:
    for part in sorted(set(parts)):
        if not _is_beside(part, path):
            message = (
                f"names the part {part}, which is not beside it. The runtime fails on the first call that needs it. "
                "Copy or compile the whole library again."
            )
            yield Finding(name, Code.MISSING_PART, message)
