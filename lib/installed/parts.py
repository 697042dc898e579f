"""Which files of an installed library hold a logic file's solutions, and for which of its GPUs a partial is."""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from tunemerge.compiler.outputs import choose_files
from tunemerge.gemm.hardware import FALLBACK, FALLBACK_CHIP, device_name
from tunemerge.installed.install import Install
from tunemerge.installed.match import NotBuiltFromError
from tunemerge.installed.routes import Routes
from tunemerge.library import file_names, nodes, reader
from tunemerge.logic.model import Header
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.source import SETTING_FOR, BaseHardware, Incoming
from tunemerge.targets.base import Layout, Target
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.frozen import FrozenMap

_USER_ARGUMENTS = "SupportUserArgs"


class _RootFile(NamedTuple):
    location: str
    places: Routes
    architectures: set[str]  # those whose logic it holds


class PartFinder:
    def __init__(self, install: Install, target: Target) -> None:
        self._install, self.target = install, target
        roots = {name: root for name in install.files if (root := file_names.as_root(name))}
        if not roots:
            wanted = f"{file_names.MERGED_STEM}*{file_names.PLAIN_ENDING}"
            raise InputError(f"{install.folder}: has no {wanted} at its root. Give the installed library's folder.")
        self._layout = _layout_of(roots.values())
        self._roots = {name: _read_root(install.files[name], root) for name, root in roots.items()}
        self.architectures = sorted({name for root in self._roots.values() for name in root.architectures})

    def built(self, tree: Sequence[LogicFile]) -> list[LogicFile]:
        """The files that a build of this library would read."""
        served = self.architectures
        own = [file for file in tree if file.header.architecture in served]
        if tree and not own:
            raise NotBuiltFromError(self._install.folder, f"it serves {', '.join(served)}, and the logic none of them")
        chosen, _ = choose_files(own, self.target, self._layout, None if self._layout == "merged" else served)
        return chosen

    def of(self, header: Header) -> list[str]:
        """There can be several for fallback logic, and none for a problem that the library does not serve."""
        names = []
        for root, stem in self._places_of(header):
            name = self._install.part_beside(root, stem) if stem else root
            if name is None:
                lacking = posixpath.join(posixpath.dirname(root), stem) + file_names.PLAIN_ENDING
                raise InputError(f"{self._install.folder}: lacks the part {lacking}. Give a whole installed library.")
            names.append(name)
        return list(dict.fromkeys(names))

    def installed(self, header: Header) -> list[str]:
        """As `of`, less the parts that a master names and the folder lacks."""
        names = (self._install.part_beside(root, stem) if stem else root for root, stem in self._places_of(header))
        return list(filter(None, names))

    def roots_of(self, header: Header) -> list[str]:
        return [root for root, _ in self._places_of(header)]

    def variants(self, header: Header) -> list[Header]:
        """The header for each sort of hardware of its architecture on which the library serves its problem."""
        found = []
        for root in self._roots.values():
            for conditions in root.places.hardware:
                if ("Processor", header.architecture) in conditions:
                    variant = _on_hardware(header, conditions)
                    if variant not in found and any(self._places_of(variant)):
                        found.append(variant)
        return found

    def _places_of(self, header: Header) -> Iterator[tuple[str, str]]:
        """Each root that serves the header, with the stem of the part that it leads to, if it has parts."""
        for name, root in self._roots.items():
            if header.architecture in root.architectures and (node := root.places.find(header, self.target)):
                with reader.well_formed(root.location):
                    stem = node["value"] if nodes.is_placeholder(node) else ""
                yield name, stem


def _on_hardware(header: Header, conditions: list[tuple[str, Any]]) -> Header:
    values = dict(conditions)
    chips = tuple(device_name(f"{value:x}") for tag, value in conditions if tag == "PciChipId")
    is_apu = bool(values["IsAPU"]) if "IsAPU" in values else None
    return replace(header, cu_count=values.get("CUCount"), is_apu=is_apu, devices=chips)


def _layout_of(roots: Collection[file_names.Root]) -> Layout:
    if any(root.is_master for root in roots):
        return "lazy"
    return "per-arch" if all(root.architecture for root in roots) else "merged"


def _read_root(location: str, root: file_names.Root) -> _RootFile:
    with reader.well_formed(location):
        places = Routes(reader.read_library(location).tree)
    architectures = {root.architecture} if root.architecture else places.architectures
    return _RootFile(location, places, {*architectures, FALLBACK})


def with_their_hardware(
    partials: Sequence[Incoming], parts: PartFinder, target: Target, faults: Faults, notes: list[str]
) -> list[Incoming]:
    """The partials with the hardware of the part that they go to. Those in doubt go to `faults`."""
    partials = [_as_the_build_routes(partial, parts) for partial in partials]
    variants = {header: parts.variants(header) for header in {partial.file.header for partial in partials}}
    settled, widened = [], set()
    for partial in partials:
        own = variants[partial.file.header]
        as_files = [LogicFile(target.part_name(variant), "", "", 0, variant) for variant in own]
        with faults.collect():
            placed = BaseHardware(as_files).settle(partial)
            header = placed.file.header
            if not parts.installed(header) and (wider := _wider(placed, own)):
                widened.add(header.architecture)
                placed = replace(placed, file=replace(placed.file, header=wider))
            settled.append(placed)
    notes += [
        f"The library has no part for just this {architecture} GPU, so the rows go to the part that it would use. "
        "Other GPUs that use OUTPUT get them too."
        for architecture in sorted(widened)
    ]
    return settled


def _as_the_build_routes(partial: Incoming, parts: PartFinder) -> Incoming:
    """Tuning always states SupportUserArgs. Older logic omits it, and its equal kernels lie in a part of their own."""
    header = partial.file.header
    if not header.problem.get(_USER_ARGUMENTS) or parts.variants(header):
        return partial
    older = replace(header, problem=FrozenMap({k: v for k, v in header.problem.items() if k != _USER_ARGUMENTS}))
    return replace(partial, file=replace(partial.file, header=older)) if parts.variants(older) else partial


def _wider(partial: Incoming, variants: Sequence[Header]) -> Header | None:
    """The first variant that serves the GPU, if the user described it. A header that names a GPU means only that."""
    header = partial.file.header
    if all(getattr(partial.settings, setting) is None for setting in SETTING_FOR.values()):
        return None
    serving = [
        variant
        for variant in variants
        if variant.cu_count in (None, header.cu_count) and variant.is_apu in (None, bool(header.is_apu))
    ]
    for chips in (header.real_chips, (f"{FALLBACK_CHIP:x}",)):
        for variant in serving:
            if not variant.real_chips or set(chips) <= set(variant.real_chips):
                return variant
    return None
