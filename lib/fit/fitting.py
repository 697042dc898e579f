"""Editing the files of an installed library, and checking each before it is written. `fit` and `apply` both do."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tunemerge.compiler import writer
from tunemerge.fit.install import Install
from tunemerge.fit.recognise import BuiltAs
from tunemerge.fit.refit import Refit
from tunemerge.library import file_names, reader
from tunemerge.library.symbols import has_code_objects, missing_kernels
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Logic
from tunemerge.merging.ledger import Fitted
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.packing import pack
from tunemerge.util.wording import counted


class Fitting:
    """Only the files that change are written into `folder`, each in its installed form."""

    def __init__(
        self,
        install: Install,
        target: Target,
        custom_kernels: CustomKernels,
        folder: str | Path,
        is_trial: bool = False,
    ) -> None:
        """No runtime will load the files of a trial, so their kernels are not looked up in the code objects."""
        self._install, self._target, self._custom_kernels, self._folder = install, target, custom_kernels, folder
        self._free_indices = install.free_indices()
        self._new_runs: dict[int, str] = {}  # the first of each run of new indices, and the stem of its part
        self._looks_up_kernels = not is_trial and has_code_objects(install.folder)
        self.digests: dict[str, str] = {}  # of what is written

    @property
    def edited(self) -> Install:
        """The library with the edits so far."""
        return self._install.with_files({name: os.path.join(self._folder, name) for name in self.digests})

    @contextmanager
    def editing(self, name: str, built_as: BuiltAs | None = None) -> Iterator[Refit]:
        installed = self._install.files[name]
        location = os.path.join(self._folder, name) if name in self.digests else installed
        with reader.well_formed(installed):
            refit = Refit(location, self._free_indices, self._target, self._custom_kernels, built_as)
            yield refit
            refit.pin_held_sizes()
            if data := refit.encode():
                self._require_loadable(data, installed)
                self._write(name, data)
        if refit.added:
            self._new_runs[min(refit.added)] = file_names.base_stem(name)

    def extend_mappings(self) -> None:
        """A Mapping file leads from an index to its part, so each run of new indices needs an entry."""
        for name in self._install.mappings if self._new_runs else ():
            mapping = reader.read_mapping(self._install.files[name])
            if own_runs := {index: part for index, part in self._new_runs.items() if part in mapping.values()}:
                self._write(name, pack(dict(sorted((mapping | own_runs).items()))))

    def _require_loadable(self, data: bytes, location: str) -> None:
        library = reader.load_library(data, location)
        if (dangling := reader.first_dangling(library)) is not None:
            raise InputError(f"{location}: when edited, a table names solution {dangling}, which it lacks.")
        if self._looks_up_kernels and (missing := missing_kernels(library, os.path.dirname(location))):
            raise InputError(
                f"{location}: {counted(len(missing), 'kernel')} would not be found: {missing[0]}. Nothing was written. "
                f"Run `tunemerge check {self._install.folder}`, and install the library again if it is damaged."
            )

    def _write(self, name: str, data: bytes) -> None:
        if file_names.is_compressed(name):
            data = b"".join(writer.compress([data]))
        files.write_atomically(os.path.join(self._folder, name), data)
        self.digests[name] = files.digest(data)


def all_held(path: str, logic: Logic) -> Fitted:
    """For logic that the library has no place for."""
    sizes = sorted({row.size[: logic.header.size_length] for row in logic.rows})
    return Fitted(path, [], sizes, 0, [kernel.id for kernel in kernels_of(logic)])
