"""Editing one installed library file, so that it holds as much of the new tuning as its code object allows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from tunemerge.compiler.unit import key_function, key_properties
from tunemerge.fit.graft import CannotGraftError, code_key, graft
from tunemerge.fit.places import Places, kinds_node, leaf_for
from tunemerge.gemm.kind import TABLE_KINDS, TABLELESS_KINDS, Kind
from tunemerge.gemm.size import Size
from tunemerge.library import reader
from tunemerge.library.reader import Library, Node
from tunemerge.logic.kernels import Kernel, first_positions, kernels_of
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.ledger import Fitted
from tunemerge.targets.base import Target, predicate
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util.packing import pack

_PINNING_ROUNDS = 8


class Change(NamedTuple):
    old: LogicFile | None
    new: LogicFile | None

    @property
    def file(self) -> LogicFile:
        return self.new or self.old  # type: ignore[return-value]


class Refit:
    def __init__(
        self,
        location: str,
        installed: Mapping[str, tuple[LogicFile, list[int]]],  # the logic that it was built from, with its indices
        free_indices: Iterator[int],
        target: Target,
        custom_kernels: CustomKernels,
    ) -> None:
        self._data = reader.read_packed(location)
        self._library = reader.load_library(self._data, location)
        self._places = Places(self._library.tree)
        self._installed, self._free_indices = installed, free_indices
        self._target, self._custom_kernels = target, custom_kernels
        self._twins: dict[Any, tuple[Kernel, int]] = {}
        self._searched: set[str] = set()
        self._held: list[tuple[Header, list[Size]]] = []
        self.added: dict[int, bytes] = {}

    def apply(self, change: Change) -> Fitted:
        header, path = change.file.header, change.file.path
        old, new = (file.load() if file else Logic(header=header) for file in change)
        old_indices = self._installed[path][1] if change.old else []
        kinds = kinds_node(self._library.tree, header, self._target, self._places)
        old_kernels, new_kernels = kernels_of(old), kernels_of(new)
        old_places = first_positions(old_kernels)
        is_editable = kinds is not None and header.kind in (*TABLE_KINDS, *TABLELESS_KINDS)
        in_use = {row.position for row in new.rows} if header.kind in TABLE_KINDS else set(range(len(new_kernels)))
        indices: dict[int, int | None] = {}
        added_before = len(self.added)
        for position in sorted(in_use):
            kernel = new_kernels[position]
            stays = position < len(old_kernels) and old_kernels[position].identity == kernel.identity
            place = position if stays else old_places.get(kernel.identity)
            indices[position] = (
                old_indices[place] if place is not None else self._reuse(kernel) if is_editable else None
            )
        live: list[Size] = []
        held: list[Size] = []
        if header.kind in TABLE_KINDS:
            live, held = self._edit_table(kinds, old, new, old_indices, indices)
            # A row that pruning moved to a twin of its solution is edited too, but is no new tuning.
            before, after = _tuning(old, old_kernels, set(live)), _tuning(new, new_kernels, set(live))
            retuned = {size for size, _, _ in (before - after) + (after - before)}
            live = [size for size in live if size in retuned]
            self._held.append((header, held))
        elif kinds and is_editable:
            self._edit_list(kinds, header, old_indices, [index for index in indices.values() if index is not None])
        waiting = [new_kernels[position].id for position, index in indices.items() if index is None]
        if old.model != new.model:
            waiting.append(f"the retrained {header.kind}")
        return Fitted(path, live, held, len(self.added) - added_before, waiting)

    def _reuse(self, kernel: Kernel) -> int | None:
        key = code_key(kernel, self._target)
        for path, (file, indices) in self._installed.items():
            if (
                key not in self._twins
                and path not in self._searched
                and code_key(Kernel(kernel.solution, file.header), self._target) == key
            ):
                self._searched.add(path)
                for twin, index in zip(kernels_of(file.load()), indices, strict=True):
                    self._twins.setdefault(code_key(twin, self._target), (twin, index))
        if key not in self._twins:
            return None
        twin, twin_index = self._twins[key]
        try:
            record = graft(self._library.solution(twin_index), twin, kernel, self._target, self._custom_kernels)
        except CannotGraftError:
            return None
        record["index"] = index = next(self._free_indices)
        self.added[index] = pack(record)
        return index

    def _leaf(self, kinds: Node, header: Header) -> Node:
        if leaf := leaf_for(kinds, header.kind):
            return leaf
        leaf = {"type": header.kind, "table": []}
        if header.kind in TABLE_KINDS:
            leaf = {
                "type": "Matching",
                "properties": key_properties(header, self._target),
                "table": [],
                "distance": header.kind,
            }
        order = list(self._target.kind_predicates)
        earlier = [leaf_for(kinds, kind) for kind in order[: order.index(header.kind)]]
        row = {"predicate": predicate(self._target.kind_predicates[header.kind]), "library": leaf}
        kinds["rows"].insert(len(list(filter(None, earlier))), row)
        return leaf

    def _row(self, header: Header, size: Size, index: int, speed: float) -> dict[str, Any]:
        row = {"key": list(key_function(header, self._target)(size)), "index": index}
        return row if header.kind == Kind.GRID_BASED else row | {"speed": speed}

    def _edit_table(
        self, kinds: Node | None, old: Logic, new: Logic, old_indices: Sequence[int], indices: Mapping[int, int | None]
    ) -> tuple[list[Size], list[Size]]:
        """A size changes whole or not at all. Returns the sizes that changed, and those that wait."""
        header, length = new.header, new.header.size_length
        before, after = defaultdict(list), defaultdict(list)
        for row in old.rows:
            before[row.size[:length]].append((old_indices[row.position], repr(row.efficiency), row.efficiency))
        for row in new.rows:
            after[row.size[:length]].append((indices[row.position], repr(row.efficiency), row.efficiency))

        def meaning(rows: list[tuple[Any, ...]]) -> Counter[Any]:
            return Counter(row[:2] for row in rows)

        changed = sorted(
            size
            for size in {*before, *after}
            if before[size] != after[size] and meaning(before[size]) != meaning(after[size])
        )
        live = [size for size in changed if kinds and all(index is not None for index, _, _ in after[size])]
        if kinds and live:
            leaf = self._leaf(kinds, header)
            leaving = Counter(
                _mark(self._row(header, size, index, speed)) for size in live for index, _, speed in before[size]
            )
            table = []
            for entry in leaf["table"]:
                if leaving.get(mark := _mark(entry)):
                    leaving[mark] -= 1
                else:
                    table.append(entry)
            table += [
                self._row(header, size, index, speed)
                for size in live
                for index, _, speed in after[size]
                if index is not None
            ]
            self._set_table(kinds, leaf, sorted(table, key=itemgetter("key")))
        return live, sorted(set(changed) - set(live))

    def _edit_list(self, kinds: Node, header: Header, old_indices: list[int], indices: list[int]) -> None:
        if set(indices) != set(old_indices):
            leaf = self._leaf(kinds, header)
            gone = set(old_indices) - set(indices)
            listed = dict.fromkeys([index for index in reader.indices_in(leaf) if index not in gone] + indices)
            self._set_table(
                kinds, leaf, [{"index": index} if header.kind == Kind.FREE_SIZE else index for index in listed]
            )

    def _set_table(self, kinds: Node, leaf: Node, table: list[Any]) -> None:
        leaf["table"] = table
        if not table:  # the runtime reads past the end of an empty table
            kinds["rows"] = [row for row in kinds["rows"] if row["library"] is not leaf]

    @cached_property
    def _as_installed(self) -> Library:
        return reader.load_library(self._data, self._library.path)

    def pin_held_sizes(self) -> None:
        """Gives a held size a row for its installed choice, where a live neighbour would otherwise capture it."""
        held = [
            (header, sizes)
            for header, sizes in self._held
            if sizes and header.kind != Kind.RANGE and header.size_length == 4
        ]
        if not held:
            return
        from tunemerge.selection.predicates import Call
        from tunemerge.selection.select import Selector

        edited = self._library._replace(packed=self._library.packed | self.added)
        calls = [Call.of(header, self._target) for header, _ in held]
        wanted = [
            Selector(self._as_installed, reader.read_library).select(call, sizes)
            for call, (_, sizes) in zip(calls, held, strict=True)
        ]
        pinned: set[tuple[int, Size]] = set()
        for _ in range(_PINNING_ROUNDS):  # a pin is a new row, which can capture another held size in its turn
            count = len(pinned)
            for number, (header, sizes) in enumerate(held):
                kinds = kinds_node(edited.tree, header, self._target, self._places)
                chosen = Selector(edited, reader.read_library).select(calls[number], sizes)
                for size, before, now in zip(sizes, wanted[number], chosen, strict=True):
                    if (
                        kinds
                        and before.index is not None
                        and before.index != now.index
                        and (number, size) not in pinned
                    ):
                        pinned.add((number, size))
                        self._leaf(kinds, header)["table"].append(self._row(header, size, before.index, 0.0))
                if kinds and (leaf := leaf_for(kinds, header.kind)):
                    leaf["table"].sort(key=itemgetter("key"))
            if len(pinned) == count:
                break

    def encode(self) -> bytes | None:
        """The edited file, or None if nothing changed. Whatever else the file holds passes through."""
        root: dict[str, Any] = reader.decode(self._data, dict[str, msgspec.Raw], self._library.path)
        tree = pack(self._library.tree)
        if not self.added and tree == pack(self._as_installed.tree):
            return None
        root["library"] = msgspec.Raw(tree)
        if "solutions_blob" in root:
            spans, blob = (msgspec.msgpack.decode(root[key]) for key in ("solutions_index", "solutions_blob"))
            offset = len(blob)
            for index, record in self.added.items():
                spans += [index, offset, len(record)]
                offset += len(record)
            root |= {"solutions_index": spans, "solutions_blob": b"".join([blob, *self.added.values()])}
        else:
            root["solutions"] = [*self._library.packed.values(), *map(msgspec.Raw, self.added.values())]
        return pack(root)


def _mark(row: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(row["key"]), row["index"], repr(float(row.get("speed", 0)))


def _tuning(logic: Logic, kernels: Sequence[Kernel], sizes: set[Size]) -> Counter[tuple[Size, str, str]]:
    length = logic.header.size_length
    rows = (row for row in logic.rows if row.size[:length] in sizes)
    return Counter((row.size[:length], kernels[row.position].id, repr(row.efficiency)) for row in rows)
