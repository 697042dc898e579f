"""Writing edited files of an installed library. It needs no target, since whatever is not edited passes through."""

import os
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from tunemerge.compiler import writer
from tunemerge.installed.install import Install
from tunemerge.installed.records import Record
from tunemerge.library import file_names, reader
from tunemerge.library.reader import Library
from tunemerge.library.symbols import CodeObjects, has_code_objects
from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.packing import pack
from tunemerge.util.wording import counted


class EditedFile:
    def __init__(self, location: str, free_indices: Iterator[int]) -> None:
        self._data = reader.read_packed(location)
        self.library = reader.load_library(self._data, location)  # its tree is edited in place
        self._installed_tree = pack(self.library.tree)
        self._free_indices = free_indices
        self._new_indices: dict[bytes, int] = {}  # by record, since several solutions may come to one
        self.added: dict[int, bytes] = {}  # the packed records of new solutions, by index
        self.removed: set[int] = set()  # the solutions that go, which no table may name any more

    def unedited(self) -> Library:
        return reader.load_library(self._data, self.library.path)

    def with_the_added(self) -> Library:
        return self.library._replace(packed=self.library.packed | self.added)

    def add(self, record: Record) -> int:
        """Adds a record, unless an equal one was added before. Returns its index."""
        content = pack(record | {"index": None, "libraryLogicIndex": None})
        if content not in self._new_indices:
            self._new_indices[content] = index = next(self._free_indices)
            self.added[index] = pack(record | {"index": index})
        return self._new_indices[content]

    def encode(self) -> bytes | None:
        """The edited file, or None if nothing changed. Whatever else the file holds passes through."""
        root: dict[str, Any] = reader.decode(self._data, dict[str, msgspec.Raw], self.library.path)
        tree = pack(self.library.tree)
        if not (self.added or self.removed) and tree == self._installed_tree:
            return None
        root["library"] = msgspec.Raw(tree)
        if "solutions_blob" in root:
            root |= _edited_blob(root, self.added, self.removed)
        else:
            kept = (record for index, record in self.library.packed.items() if index not in self.removed)
            root["solutions"] = [*kept, *map(msgspec.Raw, self.added.values())]
        return pack(root)


def _edited_blob(root: Mapping[str, msgspec.Raw], added: Mapping[int, bytes], removed: Set[int]) -> dict[str, Any]:
    """The solutions in the indexed format, which lists the index, offset and length of each record in one blob."""
    listed = msgspec.msgpack.decode(root["solutions_index"])
    spans = [number for at in range(0, len(listed), 3) if listed[at] not in removed for number in listed[at : at + 3]]
    blob = msgspec.msgpack.decode(root["solutions_blob"])
    offset = len(blob)
    for index, record in added.items():
        spans += [index, offset, len(record)]
        offset += len(record)
    return {"solutions_index": spans, "solutions_blob": b"".join([blob, *added.values()])}


class Fitting:
    """The edits of one install. Only the files that change are written into `folder`, each in its installed form."""

    def __init__(self, install: Install, folder: str | Path, is_trial: bool = False) -> None:
        self._install, self._folder = install, folder
        self._free_indices = install.free_indices()
        self._new_runs: dict[int, str] = {}  # the first of each run of new indices, and the stem of its part
        # No runtime will load the files of a trial, so their kernels are not looked up in the code objects.
        self._looks_up_kernels = not is_trial and has_code_objects(install.folder)
        self.digests: dict[str, str] = {}  # of what is written

    @property
    def edited(self) -> Install:
        """The library with the edits so far."""
        return self._install.with_files({name: os.path.join(self._folder, name) for name in self.digests})

    @contextmanager
    def editing(self, name: str) -> Iterator[EditedFile]:
        installed = self._install.files[name]
        location = os.path.join(self._folder, name) if name in self.digests else installed
        with reader.well_formed(installed):
            file = EditedFile(location, self._free_indices)
            yield file
            if data := file.encode():
                self._require_loadable(data, installed)
                self._write(name, data)
        if file.added:
            self._new_runs[min(file.added)] = file_names.base_stem(name)

    def extend_mappings(self) -> None:
        """Gives each run of new indices an entry in the Mapping files, which lead from an index to its part."""
        for name in self._install.mappings if self._new_runs else ():
            mapping = reader.read_mapping(self._install.files[name])
            if own_runs := {index: part for index, part in self._new_runs.items() if part in mapping.values()}:
                self._write(name, pack(dict(sorted((mapping | own_runs).items()))))

    def _require_loadable(self, data: bytes, location: str) -> None:
        library = reader.load_library(data, location)
        if (dangling := reader.first_dangling(library)) is not None:
            raise InputError(f"{location}: when edited, a table names solution {dangling}, which it lacks.")
        if self._looks_up_kernels:
            require_kernels(library, self._install)

    def _write(self, name: str, data: bytes) -> None:
        if file_names.is_compressed(name):
            data = b"".join(writer.compress([data]))
        files.write_atomically(os.path.join(self._folder, name), data)
        self.digests[name] = files.digest(data)


def require_kernels(library: reader.Library, install: Install) -> None:
    """Refuses a file whose code objects lack one of its kernels."""
    if missing := CodeObjects(os.path.dirname(library.path)).missing_kernels(library):
        raise InputError(
            f"{library.path}: {counted(len(missing), 'kernel')} would not be found: {missing[0]}. Nothing was written. "
            f"Run `tunemerge check {install.folder}`, and install the library again if it is damaged."
        )
