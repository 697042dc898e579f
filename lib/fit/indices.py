"""What a solution index means in one library."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, NamedTuple, cast

from tunemerge.fit.install import Install
from tunemerge.fit.records import Record
from tunemerge.library import file_names, nodes, reader
from tunemerge.library.nodes import Route


class Place(NamedTuple):
    """One way from a root to some tables."""

    root: str  # the name of its file
    route: Route  # as far as the tables of one problem
    home: str  # the name of the file with the tables and their solutions

    @property
    def hardware(self) -> dict[str, Any]:
        return {each["type"]: each.get("value") for each in nodes.conditions_on(self.route[:1])}

    @property
    def architecture(self) -> str | None:
        """None for fallback logic in a library of several architectures."""
        root = file_names.as_root(self.root)
        return next(iter(nodes.architectures_on(self.route)), root.architecture if root else None)


class Located(NamedTuple):
    """A record, and a way to it."""

    record: Record
    place: Place

    @property
    def solution_index(self) -> int:
        return int(self.record["index"])


class Indices:
    def __init__(self, install: Install) -> None:
        self.install = install

    @cached_property
    def places(self) -> list[Place]:
        """Those of parts that are not installed are left out."""
        places: list[Place] = []
        for name, location in self.install.files.items():
            if file_names.as_root(name):
                with reader.well_formed(location):
                    places += self._places_under(name, reader.read_library(location).tree)
        return places

    def _places_under(self, root: str, node: nodes.Node, route: Route = ()) -> Iterator[Place]:
        for turn, below in nodes.children(node):
            if not any(each["type"] == "TypesEqual" for each in nodes.conditions_on((turn,))):
                yield from self._places_under(root, below, (*route, turn))
            elif home := self.install.part_beside(root, below["value"]) if nodes.is_placeholder(below) else root:
                yield Place(root, (*route, turn), home)

    def locate(self, wanted: Collection[int]) -> dict[int, list[Located]]:
        """An index can have several meanings, where a library numbers each architecture from the start."""
        by_home = defaultdict(list)
        for place in self.places:
            by_home[place.home].append(place)
        found = defaultdict(list)
        for home in self._homes_of(wanted, by_home):
            library = reader.read_library(self.install.files[home])
            with reader.well_formed(library.path):
                for place in by_home[home]:
                    for index in indices_at(place, library).intersection(wanted):
                        found[index].append(Located(library.solution(index), place))
        return found

    def _homes_of(self, wanted: Collection[int], homes: Collection[str]) -> list[str]:
        """A Mapping file spares reading them all."""
        if not self.install.mappings:
            return [home for home in homes if not reader.read_indices(self.install.files[home]).isdisjoint(wanted)]
        named = set()
        for name in self.install.mappings:
            mapping = reader.read_mapping(self.install.files[name])
            starts = sorted(mapping)
            for index in wanted:
                if run := bisect_right(starts, index):
                    named.add(self.install.part_beside(name, mapping[starts[run - 1]]))
        return [home for home in homes if home in named]


def tables_at(place: Place, home: reader.Library) -> nodes.RowsNode:
    """The node whose rows lead to the place's tables."""
    node = home.tree
    for turn in place.route if place.home == place.root else ():
        node = next(below for own_turn, below in nodes.children(node) if own_turn == turn)
    return cast(nodes.RowsNode, node)


def indices_at(place: Place, home: reader.Library) -> set[int]:
    """All of a part's solutions, since the runtime offers each of them. In a whole library, those of the tables."""
    if place.home != place.root:
        return set(home.packed)
    return {index for leaf in nodes.leaves(tables_at(place, home)) for index in nodes.indices_in(leaf)}
