"""The bytes of one library file."""

import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache

import msgspec

from tunemerge.compiler import branches
from tunemerge.compiler.names import join_names
from tunemerge.compiler.outputs import Member, PlannedFile
from tunemerge.compiler.pieces import array_header, map_header, pack_entries
from tunemerge.compiler.unit import COUNT_AFTER_INDEX, Unit
from tunemerge.library.nodes import BranchRow, Node, NodeType, RowsNode, single_node
from tunemerge.logic.model import Header
from tunemerge.logic.tree import LogicFile
from tunemerge.targets.base import Step, Target
from tunemerge.util.packing import pack

_INDEX = pack("index")


def encode(
    output: PlannedFile, target: Target, varying: Collection[str], unit_of: Callable[[LogicFile], Unit]
) -> Iterator[bytes]:
    """Yields the file in pieces, so that only one unit's records are in memory at a time."""
    if output.role == "mapping":
        yield pack(_mapping(output.members))
        return
    version = {"version": target.version} if target.version and output.role != "part" else {}
    yield map_header(len(["solutions", "library", *version]))
    yield pack("solutions") + array_header(len(output.indices))
    tree: Node
    if output.role == "master":
        tree = master_tree(output.members, target)
    elif output.role == "benchmark":
        offers: list[BranchRow] = []
        for member in output.members:
            records = _records(member, unit_of(member.file), target, varying)
            yield b"".join(records)
            offers += map(_offer, records)
        tree = RowsNode(type=NodeType.PROBLEM, rows=offers)
    else:
        is_part = output.role == "part"  # a part's tree starts where its master's ends
        root = branches.Branch(NodeType.PROBLEM if is_part else NodeType.HARDWARE)
        for member in output.members:
            route = [] if is_part else _route(target, member.file.header, lazy=False)
            unit = unit_of(member.file)
            yield b"".join(_records(member, unit, target, varying))
            for step, leaf in branches.leaves(member, unit, target):
                root.add([*route, step], leaf)
        tree = root.node()
    yield pack_entries({"library": tree, **version})


def _mapping(members: Sequence[Member]) -> dict[int, str]:
    """The first index of each part, in rising order."""
    first_indices: dict[str, int] = {}
    for member in members:
        if member.indices:
            first_indices.setdefault(member.part, member.indices[0])
    return dict(sorted((index, part) for part, index in first_indices.items()))


def master_tree(members: Sequence[Member], target: Target) -> Node:
    root = branches.Branch(NodeType.HARDWARE)
    for member in members:
        root.add(_route(target, member.file.header, lazy=True), branches.placeholder(member))
    return root.node()


@lru_cache(maxsize=512)  # fallback logic is in the tree of every architecture
def _route(target: Target, header: Header, lazy: bool) -> list[Step]:
    return target.route(header, lazy)


def _offer(packed_record: bytes) -> BranchRow:
    """A row that offers one solution to every call that it can run."""
    record = msgspec.msgpack.decode(packed_record)
    return {"predicate": record["problemPredicate"], "library": single_node(record["index"])}


def _records(member: Member, unit: Unit, target: Target, varying: Collection[str]) -> list[bytes]:
    keys = target.name_keys
    header = map_header(len(keys) + unit.count_before_index + 1 + COUNT_AFTER_INDEX)
    names_by_solution = zip(*join_names(unit.names, target, varying), strict=True)
    packed_names = (pack_entries(dict(zip(keys, own, strict=True))) for own in names_by_solution)
    solutions = zip(packed_names, unit.before_index, member.indices, unit.after_index, strict=True)
    return [b"".join((header, names, before, _INDEX, pack(index), after)) for names, before, index, after in solutions]


def compress(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(9)  # upstream's level
    yield from map(compressor.compress, pieces)
    yield compressor.flush()
