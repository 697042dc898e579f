"""An installed library folder: its files, the release that built it, and the indices that it leaves free."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from copy import copy
from itertools import count
from typing import TYPE_CHECKING

from tunemerge.library import file_names, reader
from tunemerge.util import files
from tunemerge.util.cache import Cache
from tunemerge.util.digests import digests_of
from tunemerge.util.errors import InputError

if TYPE_CHECKING:
    from tunemerge.runtime.select import Selector

_LARGEST_PART = 1 << 18  # solutions; no build gives a whole architecture more


class Install:
    def __init__(self, folder: str, cache: Cache | None = None) -> None:
        self.folder, self._cache = folder, cache
        self._builds: dict[str, str] = {}
        self.files = _without_hidden(reader.list_library(folder))  # name -> location
        self.mappings = [name for name in self.files if file_names.is_mapping(name)]
        self._by_stem = {file_names.stem(name): name for name in self.files}

    def with_files(self, edited: Mapping[str, str]) -> "Install":
        """The same library, with some of its files at other locations."""
        other = copy(self)
        other.files = {name: edited.get(name, location) for name, location in self.files.items()}
        return other

    def selector(self, root: str) -> "Selector":
        from tunemerge.runtime.select import Selector  # it brings NumPy, which most fits do without

        def open_part(stem: str) -> reader.Library:
            if (name := self.part_beside(root, stem)) is None:
                raise InputError(f"{self.folder}: lacks the part {stem}. Give a whole installed library.")
            return reader.read_library(self.files[name])

        return Selector(reader.read_library(self.files[root]), open_part)

    def root_for(self, architecture: str) -> str:
        """The file that a GPU starts from."""
        if root := file_names.root_among(self.files, architecture):
            return root
        raise InputError(f"{self.folder}: has no library for {architecture}. Give one for that GPU.")

    def checksums(self, architecture: str) -> str:
        """The digests of the files that give an index its meaning on a GPU, as `sha256sum` prints them there."""
        own = {name: path for name, path in self.files.items() if file_names.is_needed_on(architecture, name)}
        digests = digests_of({name: path for name, path in own.items() if name not in self.mappings}, self._cache)
        return "".join(f"{digest}  {posixpath.basename(name)}\n" for name, digest in digests.items())

    def build(self, architecture: str) -> str:
        """A short name for the `checksums`. The letter keeps a spreadsheet from taking it for a number."""
        if architecture not in self._builds:
            self._builds[architecture] = f"b{files.digest(os.fsencode(self.checksums(architecture)))[:16]}"
        return self._builds[architecture]

    def all_files(self) -> dict[str, str]:
        """Every file in the folder, with the code objects and whatever else lies there."""
        return _without_hidden(files.list_files(self.folder))

    def part_beside(self, name: str, stem: str) -> str | None:
        """The file that a master or a Mapping means by a part's stem, if it is installed."""
        return self._by_stem.get(posixpath.join(posixpath.dirname(name), stem))

    def free_indices(self) -> Iterator[int]:
        """The indices above those of every architecture. Nothing is read until the first is asked for."""
        yield from count(max(self._highest_indices(), default=-1) + 1)

    def _highest_indices(self) -> Iterator[int]:
        if not self.mappings:
            for location in self.files.values():
                yield from reader.read_indices(location)
        for name in self.mappings:  # it tells only where the last part starts
            if mapping := reader.read_mapping(self.files[name]):
                start = max(mapping)
                part = self.part_beside(name, mapping[start])
                yield from reader.read_indices(self.files[part]) if part else [start + _LARGEST_PART]


def _without_hidden(found: dict[str, str]) -> dict[str, str]:
    """The files that count. A compressed file hides a plain one of the same stem."""
    return {
        name: location
        for name, location in found.items()
        if file_names.is_compressed(name) or file_names.stem(name) + file_names.COMPRESSED_ENDING not in found
    }
