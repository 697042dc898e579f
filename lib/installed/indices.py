"""What a solution index means in one library."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, cast

import msgspec

from tunemerge.gemm.call import Call
from tunemerge.gemm.size import Size
from tunemerge.installed.install import Install
from tunemerge.installed.records import Record
from tunemerge.library import file_names, nodes, reader
from tunemerge.library.nodes import NodeType, Route
from tunemerge.runtime.requests import ServedProblem, problem_on
from tunemerge.runtime.select import leads_there
from tunemerge.util.packing import unpack

_PARTS_KEPT = 8  # the candidates of one search lie in a few, and a part may have 12 MB


@dataclass(frozen=True, eq=False)
class Place:
    """One way from a root to some tables."""

    root: str  # the name of its file
    route: Route  # as far as the tables of one problem
    file_name: str  # of the file with the tables and their solutions

    @cached_property
    def hardware(self) -> dict[str, Any]:
        return {each["type"]: each.get("value") for each in nodes.conditions_on(self.route[:1])}

    @cached_property
    def architecture(self) -> str | None:
        """The architecture that it serves, or None for fallback logic in a library of several."""
        root = file_names.as_root(self.root)
        return next(iter(nodes.architectures_on(self.route)), root.architecture if root else None)

    @cached_property
    def offer(self) -> ServedProblem | None:
        return problem_on(self.route)


class Located(NamedTuple):
    """A solution, and a way to it."""

    packed: bytes
    place: Place

    @classmethod
    def at(cls, place: Place, library: reader.Library, index: int) -> "Located":
        return cls(bytes(library.solution_as(index, msgspec.Raw)), place)

    @property
    def record(self) -> Record:
        return unpacked(self.packed)

    @property
    def solution_index(self) -> int:
        return int(self.record["index"])


@lru_cache(maxsize=256)
def unpacked(record: bytes) -> Record:
    """A record as a dict. Few are kept so, since each takes ten times its bytes and thousands may be held."""
    return unpack(record, Record)


class _PartSolutions:
    """A file that holds solutions."""

    def __init__(self, location: str) -> None:
        self.library = reader.read_solutions(location)
        self.indices: dict[Place, set[int]] = {}

    @cached_property
    def by_name(self) -> dict[str, list[int]]:
        """The indices, by the name of the solution and by that of its kernel."""
        found = defaultdict(list)
        for index, name in sorted(self.library.names.items()):
            for each in {name, self.library.kernel_names[index]}:
                found[each].append(index)
        return found


class Indices:
    def __init__(self, install: Install) -> None:
        self.install = install
        self._part = lru_cache(_PARTS_KEPT)(lambda file_name: _PartSolutions(install.files[file_name]))
        self._with_tree = lru_cache(1)(lambda file_name: reader.read_library(install.files[file_name]))

    @cached_property
    def places(self) -> list[Place]:
        """All places of the library, but for those of parts that are not installed."""
        places: list[Place] = []
        for name, location in self.install.files.items():
            if file_names.as_root(name):
                with reader.well_formed(location):
                    places += self._places_under(name, reader.read_library(location).tree)
        return places

    def _places_under(self, root: str, node: nodes.Node, route: Route = ()) -> Iterator[Place]:
        for turn, below in _children(node):
            if not any(each["type"] == "TypesEqual" for each in nodes.conditions_on((turn,))):
                yield from self._places_under(root, below, (*route, turn))
            elif file_name := self.install.part_beside(root, below["value"]) if nodes.is_placeholder(below) else root:
                yield Place(root, (*route, turn), file_name)

    @cached_property
    def places_by_file(self) -> dict[str, list[Place]]:
        by_file = defaultdict(list)
        for place in self.places:
            by_file[place.file_name].append(place)
        return dict(by_file)

    def places_for(self, call: Call, size: Size) -> list[Place]:
        """The places that the runtime may try for a call, in its order."""
        root = self.install.root_for(call.architecture)
        return [place for place in self.places if place.root == root and leads_there(place.route, call, size)]

    def library(self, file_name: str) -> reader.Library:
        """A file's solutions, without its tree."""
        return self._part(file_name).library

    def tables(self, place: Place) -> nodes.RowsNode:
        return tables_at(place, self._with_tree(place.file_name))

    def in_tables(self, place: Place) -> set[int]:
        with reader.well_formed(self.install.files[place.file_name]):
            return {index for leaf in nodes.leaves(self.tables(place)) for index in nodes.indices_in(leaf)}

    def at(self, place: Place) -> set[int]:
        """The indices that the runtime offers at a place: all of a part's, or those of a whole library's tables."""
        part = self._part(place.file_name)
        if place not in part.indices:
            part.indices[place] = set(part.library.packed) if place.file_name != place.root else self.in_tables(place)
        return part.indices[place]

    def with_name(self, place: Place, name: str) -> list[int]:
        return [index for index in self._part(place.file_name).by_name.get(name, ()) if index in self.at(place)]

    def meanings(self, index: int) -> list[Located]:
        """The solutions with an index. There are several where a library numbers each architecture from the start."""
        places = (place for file_name in self._files_of(index) for place in self.places_by_file.get(file_name, ()))
        return [Located.at(place, self.library(place.file_name), index) for place in places if index in self.at(place)]

    def _files_of(self, index: int) -> Iterator[str]:
        """The files that may hold an index. A Mapping file spares reading them all."""
        if not self.install.mappings:
            yield from (file_name for file_name, own in self._indices_by_file.items() if index in own)
        for name, (starts, parts) in self._mappings.items():
            if (run := bisect_right(starts, index)) and (file_name := self.install.part_beside(name, parts[run - 1])):
                yield file_name

    @cached_property
    def _indices_by_file(self) -> dict[str, set[int]]:
        return {file_name: reader.read_indices(self.install.files[file_name]) for file_name in self.places_by_file}

    @cached_property
    def _mappings(self) -> dict[str, tuple[list[int], list[str]]]:
        mappings = {name: reader.read_mapping(self.install.files[name]) for name in self.install.mappings}
        return {name: (sorted(own), [own[start] for start in sorted(own)]) for name, own in mappings.items()}


def _children(node: nodes.Node) -> Iterator[tuple[nodes.Turn, nodes.Node]]:
    """The nodes below a node, without the shortcuts of a tuned folder.

    In a build, a map of operations follows each row for a GPU.
    """
    is_hardware = node["type"] == NodeType.HARDWARE
    return (each for each in nodes.children(node) if not (is_hardware and each[1]["type"] == NodeType.PROBLEM))


def tables_at(place: Place, library: reader.Library) -> nodes.RowsNode:
    """The node whose rows lead to the place's tables."""
    node = library.tree
    for turn in place.route if place.file_name == place.root else ():
        node = next(below for own_turn, below in _children(node) if own_turn == turn)
    return cast(nodes.RowsNode, node)
