"""Which files of an installed library hold, or would hold, a logic file's solutions."""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tunemerge.compiler.outputs import choose_files
from tunemerge.fit.match import NotBuiltFromError
from tunemerge.fit.places import Places
from tunemerge.gemm.hardware import FALLBACK
from tunemerge.library import file_names, nodes, reader
from tunemerge.logic.tree import LogicFile
from tunemerge.targets.base import Layout, Target
from tunemerge.util.errors import InputError


class _RootFile(NamedTuple):
    location: str
    places: Places
    architectures: set[str]  # those whose logic it holds


class Homes:
    def __init__(self, library: str, installed: Mapping[str, str], target: Target) -> None:
        """`installed` leads from the name of each file in the folder `library` to its location."""
        self._library, self._target = library, target
        self._by_stem = {file_names.stem(name): name for name in installed}
        roots = {name: root for name in installed if (root := file_names.as_root(name))}
        if not roots:
            wanted = f"{file_names.MERGED_STEM}*{file_names.PLAIN_ENDING}"
            raise InputError(f"{library}: has no {wanted} at its root. Give the installed library's folder.")
        self._layout = _layout_of(roots.values())
        self._roots = {name: _read_root(installed[name], root) for name, root in roots.items()}

    def built(self, tree: Sequence[LogicFile]) -> list[LogicFile]:
        """The files that a build of this library would read."""
        served = sorted({name for root in self._roots.values() for name in root.architectures})
        own = [file for file in tree if file.header.architecture in served]
        if tree and not own:
            raise NotBuiltFromError(self._library, f"it serves {', '.join(served)}, and the logic none of them")
        chosen, _ = choose_files(own, self._target, self._layout, None if self._layout == "merged" else served)
        return chosen

    def holds_solutions(self, name: str) -> bool:
        if self._layout == "lazy":
            return name not in self._roots and not file_names.is_mapping(name)
        return name in self._roots

    def of(self, file: LogicFile) -> list[str]:
        """There can be several for fallback logic, and none for a problem that the library does not serve."""
        homes = (self._home_under(name, file) for name in self._roots)
        return list(dict.fromkeys(filter(None, homes)))

    def _home_under(self, root_name: str, file: LogicFile) -> str | None:
        root = self._roots[root_name]
        if file.header.architecture not in root.architectures:
            return None
        node = root.places.find(file.header, self._target)
        if not node:
            return None
        with reader.well_formed(root.location):
            if not nodes.is_placeholder(node):
                return root_name
            part = posixpath.join(posixpath.dirname(root_name), node["value"])
        if part not in self._by_stem:
            lacking = part + file_names.PLAIN_ENDING
            raise InputError(f"{self._library}: lacks the part {lacking}. Give a whole installed library.")
        return self._by_stem[part]


def _layout_of(roots: Collection[file_names.Root]) -> Layout:
    if any(root.is_master for root in roots):
        return "lazy"
    return "per-arch" if all(root.architecture for root in roots) else "merged"


def _read_root(location: str, root: file_names.Root) -> _RootFile:
    with reader.well_formed(location):
        places = Places(reader.read_library(location).tree)
    architectures = {root.architecture} if root.architecture else places.architectures
    return _RootFile(location, places, {*architectures, FALLBACK})
