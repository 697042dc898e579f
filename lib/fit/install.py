"""An installed library folder: its files, the release that built it, and the indices that it leaves free."""

import posixpath
from collections.abc import Iterator
from itertools import count

from tunemerge.library import file_names, reader
from tunemerge.util import files

_LARGEST_PART = 1 << 18  # solutions; no build gives a whole architecture more


class Install:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.files = _without_hidden(reader.list_library(folder))  # name -> location
        self.mappings = [name for name in self.files if file_names.is_mapping(name)]
        self._by_stem = {file_names.stem(name): name for name in self.files}

    def all_files(self) -> dict[str, str]:
        """Code objects and whatever else lies in the folder too."""
        return _without_hidden(files.list_files(self.folder))

    def part_beside(self, name: str, stem: str) -> str | None:
        """The file that a master or a Mapping means by a part's stem, if it is installed."""
        return self._by_stem.get(posixpath.join(posixpath.dirname(name), stem))

    def free_indices(self) -> Iterator[int]:
        """From above the indices of every architecture. Nothing is read until the first is asked for."""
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
    """A compressed file hides a plain one of the same stem."""
    return {
        name: location
        for name, location in found.items()
        if file_names.is_compressed(name) or file_names.stem(name) + file_names.COMPRESSED_ENDING not in found
    }
