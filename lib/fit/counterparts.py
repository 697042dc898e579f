"""Finding a solution of one library in another, by its parameters. Indices and whole names change with each build."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import dropwhile
from typing import Any

from tunemerge.fit.indices import Indices, Located, Place, indices_at
from tunemerge.fit.places import agree, is_same_problem
from tunemerge.fit.records import Record, without_generated
from tunemerge.library import reader
from tunemerge.library.tokens import key_of, tokens_of

_Tokens = dict[str, list[str]]  # by key


class Counterparts:
    """The solutions of a library, read one file at a time."""

    def __init__(self, indices: Indices) -> None:
        self._indices = indices

    def of(self, wanted: Sequence[tuple[Located, str]]) -> list[list[Located]]:
        """For each solution and architecture, the solutions that agree with it in all that both libraries state."""
        found: list[list[Located]] = [[] for _ in wanted]
        by_place = defaultdict(list)
        for at, (old, architecture) in enumerate(wanted):
            for place in self._places_for(old.place, architecture):
                by_place[id(place)].append((place, at))
        for own in by_place.values():
            place = own[0][0]
            library = reader.read_library(self._indices.install.files[place.home])
            with reader.well_formed(library.path):
                by_tile = defaultdict(list)
                for index in sorted(indices_at(place, library)):
                    tokens = _parameters(library.kernel_names[index])
                    by_tile[_tile(tokens)].append((index, tokens))
                for _, at in own:
                    sought = wanted[at][0].record
                    tokens = _parameters(_symbol(sought))
                    namesakes = [index for index, theirs in by_tile[_tile(tokens)] if _spell_alike(tokens, theirs)]
                    records = map(library.solution, namesakes)
                    found[at] += [Located(record, place) for record in records if _launch_alike(sought, record)]
        return [_closest(old, own) for (old, _), own in zip(wanted, found, strict=True)]

    def _places_for(self, old: Place, architecture: str) -> Iterable[Place]:
        for place in self._indices.places:
            if place.architecture in (architecture, None) and is_same_problem(old.route, place.route):
                yield place


def _symbol(record: Record) -> str:
    return str(record.get("kernelName") or record["name"])


def _parameters(symbol: str) -> _Tokens:
    """Less the part for the problem, which releases spell differently. A custom kernel's name counts whole."""
    tokens = defaultdict(list)
    for token in dropwhile(lambda token: key_of(token) != "MT", tokens_of(symbol)):
        tokens[key_of(token)].append(token)
    return tokens if tokens and not symbol.startswith("Custom") else {"MT": [symbol]}


def _tile(tokens: _Tokens) -> str:
    return tokens["MT"][0]


def _spell_alike(first: _Tokens, second: _Tokens) -> bool:
    """Where one name has a key twice and the other once, it cannot be told which is which."""
    return all(
        own == second[key] or (len(own) != len(second[key]) and not set(own).isdisjoint(second[key]))
        for key, own in first.items()
        if key in second
    )


def _launch_alike(old: Record, new: Record) -> bool:
    return agree(without_generated(old["sizeMapping"]), new["sizeMapping"]) and agree(
        _plain(old["problemType"]), new["problemType"]
    )


def _plain(problem: Mapping[str, Any]) -> dict[str, Any]:
    """Releases offer more bias types and activations for one kernel, and the call is checked against those anyway."""
    return {key: value for key, value in problem.items() if not isinstance(value, list)}


def _closest(old: Located, found: list[Located]) -> list[Located]:
    """One for each distinct kernel. Where several parts have a kernel, that for the old hardware comes first."""
    by_symbol: dict[str, Located] = {}
    for each in sorted(found, key=lambda each: each.place.hardware != old.place.hardware):
        by_symbol.setdefault(_symbol(each.record), each)
    same_name = by_symbol.get(_symbol(old.record))
    return [same_name] if same_name else list(by_symbol.values())
