"""Which code objects the runtime would load for a library file, and whether they hold its kernels.

The rules are those of Tensile's PlaceholderLibrary.hpp and HipSolutionAdapter.cpp, and of `initialize` in the
tensile_host.cpp of rocBLAS and of hipBLASLt.
"""

import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tunemerge.gemm.hardware import FALLBACK, architectures_in, without_revision
from tunemerge.library import file_names, nodes, reader
from tunemerge.library.code_objects import Image, read_code_object

_XNACK_MODES = ("-xnack-", "-xnack+")  # a GPU is in one of them, and refuses code that was built for the other


class NeededObject(NamedTuple):
    """A code object that a library file needs. Its name leaves out the xnack mode."""

    code_object: str
    architecture: str


class MissingKernel(NamedTuple):
    kernel: str
    code_object: str  # the name of the file that should hold it
    architecture: str
    is_absent: bool  # there is no such file
    built_for: str | None = None  # the file's architecture, where that is another

    def __str__(self) -> str:
        if self.is_absent:
            return f"{self.code_object}, which should hold the kernel {self.kernel}, is not there"
        if self.built_for:
            return f"{self.code_object} is built for {self.built_for}, so {self.architecture} lacks {self.kernel}"
        return f"{self.code_object} lacks the kernel {self.kernel}"


def has_code_objects(folder: str | Path) -> bool:
    """Whether a folder, or an architecture's in it, has any. A link whose code object is gone counts."""
    folders = [Path(folder), *Path(folder).glob(file_names.FOLDER_GLOB)]
    return any(file_names.is_code_object(name) for each in folders for name in os.listdir(each))


class CodeObjects:
    """The code objects of one folder."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._names = {entry.name for entry in os.scandir(folder) if entry.is_file()}

    def needs(self, library: reader.Library) -> dict[NeededObject, set[str]]:
        """The kernels that the tables name, by the code object into which a build puts them."""
        stem = file_names.base_stem(library.path)
        needs = defaultdict(set)
        with reader.well_formed(library.path):
            for architectures, indices in self._named_indices(library).items():
                for index in indices & library.packed.keys():
                    is_source = library.record(index).settings().get("sourceKernel", False)
                    for architecture in architectures:
                        name = _code_object_name(stem, architecture, is_source)
                        needs[NeededObject(name, architecture)].add(library.kernel_names[index])
        return dict(sorted(needs.items()))

    def missing_kernels(self, library: reader.Library) -> list[MissingKernel]:
        """Each kernel that a table names, and that the runtime would not find if the file were installed here.

        Raises `InputError` for a code object that cannot be read.
        """
        is_root = file_names.as_root(library.path) is not None
        missing = []
        for need, kernels in self.needs(library).items():
            own = self.variants(need.code_object)
            for name in own or [need.code_object]:
                images = self._images(name) if own else []
                lacking = kernels - _kernels_for(need.architecture, images)
                for other in self._loaded_with(name, need.architecture, is_root):
                    if lacking and other not in own:
                        lacking -= _kernels_for(need.architecture, self._images(other))
                built_for = images[0].architecture if images and not _fitting(need.architecture, images) else None
                missing += [
                    MissingKernel(each, name, need.architecture, not own, built_for) for each in sorted(lacking)
                ]
        return missing

    def variants(self, name: str) -> list[str]:
        """The files that stand for a code object: itself, or one for each xnack mode that was built."""
        if name in self._names:
            return [name]
        stem, ending = os.path.splitext(name)
        return [variant for mode in _XNACK_MODES if (variant := stem + mode + ending) in self._names]

    def _images(self, name: str) -> list[Image]:
        return read_code_object(self.folder / name)

    def _loaded_with(self, name: str, architecture: str, is_root: bool) -> list[str]:
        """The code objects that are loaded beside this one. The runtime looks for a kernel in them all.

        That is always the helper kernels, and for a library without parts each code object that names the architecture.
        """
        if is_root:
            loaded = [each for each in self._code_objects if architecture in each and "Experimental" not in each]
        else:
            loaded = self.variants(file_names.helper_object(architecture))
        other_modes = [mode for mode in _XNACK_MODES if mode not in name] if "-xnack" in name else []
        return [each for each in loaded if not any(mode in each for mode in other_modes)]

    def _named_indices(self, library: reader.Library) -> dict[tuple[str, ...], set[int]]:
        """The indices in the tables, by the architectures that reach them."""
        indices_by_gpu = defaultdict(set)
        served = self.architectures_served(library.path)
        is_merged = file_names.base_stem(library.path) == file_names.MERGED_STEM
        for route, leaf in nodes.walk(library.tree):
            architectures = tuple(nodes.architectures_on(route)) if is_merged else ()
            indices_by_gpu[architectures or served].update(nodes.indices_in(leaf))
        return indices_by_gpu

    def architectures_served(self, name: str) -> tuple[str, ...]:
        """The architectures whose runtime reads a library file."""
        stem = file_names.base_stem(name)
        if own := architectures_in(stem):
            return (without_revision(own[-1]),)
        if file_names.as_root(stem):
            return tuple(sorted({each for name in self._code_objects for each in architectures_in(name)}))
        return tuple(sorted(self._architectures_by_part[stem]))

    @cached_property
    def _code_objects(self) -> list[str]:
        return sorted(filter(file_names.is_code_object, self._names))

    @cached_property
    def _architectures_by_part(self) -> dict[str, set[str]]:
        """The architectures whose masters lead to each part. A fallback part's name has none."""
        by_part = defaultdict(set)
        for name in sorted(filter(file_names.is_library_file, self._names)):
            root = file_names.as_root(name)
            if root and root.is_master and root.architecture:
                master = reader.read_library(self.folder / name)
                with reader.well_formed(master.path):
                    for part in nodes.parts_in(master.tree):
                        by_part[part].add(without_revision(root.architecture))
        return by_part


def _code_object_name(stem: str, architecture: str, is_source: bool) -> str:
    if file_names.as_root(stem):
        assembly = file_names.per_architecture_stem(architecture) + file_names.ASSEMBLY_ENDING
        return file_names.helper_object(architecture) if is_source else assembly
    if not is_source:
        return stem + file_names.ASSEMBLY_ENDING
    is_shared = FALLBACK in stem and not architectures_in(stem)
    return (f"{stem}_{architecture}" if is_shared else stem) + file_names.SOURCE_ENDING


def _fitting(architecture: str, images: list[Image]) -> list[Image]:
    return [image for image in images if image.architecture in (architecture, None)]


def _kernels_for(architecture: str, images: list[Image]) -> set[str]:
    """The kernels that an architecture can load. With an image for each xnack mode, a kernel must be in both."""
    kernel_sets = [set(image.kernels) for image in _fitting(architecture, images)]
    return set.intersection(*kernel_sets) if kernel_sets else set()
