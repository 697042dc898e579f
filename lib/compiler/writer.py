"""The bytes of one library file."""

import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from tunemerge.compiler import branches
from tunemerge.compiler.names import join_names
from tunemerge.compiler.outputs import Member, Output
from tunemerge.compiler.unit import Unit
from tunemerge.logic.model import Header
from tunemerge.logic.tree import LogicFile
from tunemerge.targets.base import Step, Target
from tunemerge.util.packing import pack

_INDEX = pack("index")


def encode(
    output: Output, target: Target, varying: Collection[str], unit_of: Callable[[LogicFile], Unit]
) -> Iterator[bytes]:
    """Yields the file in pieces, so that only one unit's records are in memory at a time."""
    if output.role == "mapping":
        firsts = {m.part: m.indices[0] for m in reversed(output.members) if m.indices}
        yield pack(dict(sorted((index, part) for part, index in firsts.items())))
        return
    version = {"version": target.version} if target.version and output.role != "part" else {}
    members = output.members if output.holds_solutions else []
    yield _map_header(2 + len(version)) + pack("solutions") + _array_header(sum(len(m.indices) for m in members))
    root = branches.Branch("Problem" if output.role == "part" else "Hardware")
    offers = []
    for member in output.members:
        route = [] if output.role == "part" else _route(target, member.file.header, output.role == "master")
        if output.role == "master":
            root.add(route, branches.placeholder(member))
            continue
        unit = unit_of(member.file)
        packed = records(member, unit, target, varying)
        yield b"".join(packed)
        if output.role == "benchmark":
            offers += [_offer(msgspec.msgpack.decode(record)) for record in packed]
        else:
            for step, leaf in branches.leaves(member, unit, target):
                root.add([*route, step], leaf)
    tree = {"type": "Problem", "rows": offers} if output.role == "benchmark" else root.node()
    yield pack({"library": tree, **version})[1:]


@lru_cache(maxsize=512)  # fallback logic is in the tree of every architecture
def _route(target: Target, header: Header, lazy: bool) -> list[Step]:
    return target.route(header, lazy)


def _offer(record: dict[str, Any]) -> dict[str, Any]:
    return {"predicate": record["problemPredicate"], "library": branches.single(record["index"])}


def records(member: Member, unit: Unit, target: Target, varying: Collection[str]) -> list[bytes]:
    names = zip(*join_names(unit.names, target, varying), strict=True)
    header = _map_header(unit.field_count)
    keys = target.name_keys
    return [
        b"".join((header, pack(dict(zip(keys, own, strict=True)))[1:], before, _INDEX, pack(index), after))
        for own, before, index, after in zip(names, unit.before_index, member.indices, unit.after_index, strict=True)
    ]


def compress(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(9)  # upstream's level
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def _map_header(count: int) -> bytes:
    return pack(dict.fromkeys(range(count)))[: -2 * count or None]


def _array_header(count: int) -> bytes:
    return pack([None] * count)[: -count or None]
