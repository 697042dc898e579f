"""Checking logic by building it in memory: solutions that do not compile, and rows that do not do what they say."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from tunemerge.checks.findings import Code, Finding
from tunemerge.compiler import branches
from tunemerge.compiler.keys import key_function
from tunemerge.compiler.outputs import Member, choose_files
from tunemerge.compiler.unit import Unit, translate
from tunemerge.gemm.call import Call, Predicate
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.gemm.size import GEMM_SIZE_LENGTH
from tunemerge.library.nodes import NodeType
from tunemerge.library.record import RecordView, SizeMapping
from tunemerge.logic.headers import header_as_tuned
from tunemerge.logic.model import Logic, Row
from tunemerge.logic.tree import LogicFile
from tunemerge.runtime.calls import ordinary_call
from tunemerge.runtime.conditions import OF_THE_SIZE, can_hold_buffers, checked_mapping, tag_of
from tunemerge.runtime.in_memory import FileInMemory, build_part, contents_of, index_of
from tunemerge.runtime.predicates import UnknownPredicateError, holds
from tunemerge.runtime.select import Selector
from tunemerge.targets.base import MALFORMED, NotCompilableError, Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util.errors import InputError
from tunemerge.util.packing import unpack
from tunemerge.util.wording import counted


class TranslatedFile(NamedTuple):
    file: LogicFile
    logic: Logic
    unit: Unit


class _Verdicts(NamedTuple):
    """What the kernels of a file say to the sizes of their own rows."""

    unrunnable: dict[int, str]  # a row's number -> the predicate that rules its size out
    unsure: set[int]  # the rows that are for other calls than the plain one, or whose predicates are not modelled


def row_findings(part: Sequence[TranslatedFile], target: Target) -> Iterator[Finding]:
    """The rows that cannot run or are never picked, in the files of one part, whose tables are joined."""
    tables = [each for each in part if _has_plain_table(each.logic)]
    contested = _contested_rows(tables, target)
    selector = _selector(tables, target) if contested else None
    for file_number, (file, logic, unit) in enumerate(tables):
        call = ordinary_call(header_as_tuned(logic), target)
        unrunnable, unsure = _verdicts(logic, unit, call)
        if unrunnable:
            number = min(unrunnable)
            message = (
                f"{_describe(logic, number)} names a kernel that cannot run that size ({unrunnable[number]}). "
                "Tune the size again."
            )
            yield _finding(file, Code.UNRUNNABLE_ROW, message, len(unrunnable))
        numbers = [
            number for number in contested.get(file.path, ()) if number not in unrunnable and number not in unsure
        ]
        if selector and (hidden := _never_picked(logic, numbers, call, selector, file_number)):
            message = (
                f"{_describe(logic, hidden[0])} is never picked for its size, since another row with the same key "
                f"comes first{_why_same_key(logic, target)}. Remove the row that is not wanted."
            )
            yield _finding(file, Code.SHADOWED_ROW, message, len(hidden))


def _has_plain_table(logic: Logic) -> bool:
    header = logic.header
    is_gemm = header.size_length == GEMM_SIZE_LENGTH and header.problem.get("OperationType", "GEMM") == "GEMM"
    return bool(logic.rows) and header.kind in TABLE_KINDS and is_gemm


def _finding(file: LogicFile, code: Code, message: str, rows: int) -> Finding:
    more = f" ({counted(rows - 1, 'more row')} like it.)" if rows > 1 else ""
    return Finding(file.path, code, message + more, rows)


def _describe(logic: Logic, number: int) -> str:
    row = logic.rows[number]
    return f"row {number + 1} (size {list(row.size)}, solution {row.position})"


def _why_same_key(logic: Logic, target: Target) -> str:
    kind = logic.header.kind
    return "" if kind in target.kinds_with_batch else f" ({kind} keys have no batch)"


def _sizes(rows: Sequence[Row]) -> list[tuple[int, ...]]:
    return [row.size[:GEMM_SIZE_LENGTH] for row in rows]


@np.errstate(divide="ignore")  # a hand-edited kernel may ask for a multiple of 0
def _verdicts(logic: Logic, unit: Unit, call: Call) -> _Verdicts:
    """Each distinct predicate is asked once, for all the rows of the solutions that have it."""
    holders: dict[bytes, list[int]] = defaultdict(list)
    tasks: dict[SizeMapping, list[int]] = defaultdict(list)
    for position in range(len(logic.solutions)):
        record = unpack(unit.record(position), RecordView)
        for condition in record.problem_conditions():
            holders[condition].append(position)
        if mapping := checked_mapping(record):
            tasks[mapping].append(position)
    sizes = np.array(_sizes(logic.rows), np.int64)
    positions = np.array([row.position for row in logic.rows])
    verdicts = _Verdicts({}, set())
    for condition, own_positions in holders.items():
        has_it = np.zeros(len(logic.solutions), np.bool_)
        has_it[own_positions] = True
        numbers = np.flatnonzero(has_it[positions])
        predicate: Predicate = msgspec.msgpack.decode(condition)
        try:
            verdict = holds(predicate, call, sizes[numbers])
        except (UnknownPredicateError, *MALFORMED):  # such as a dimension that no GEMM has
            verdicts.unsure.update(numbers.tolist())
            continue
        if verdict is True:
            continue
        refused = numbers[~np.broadcast_to(verdict, len(numbers))].tolist()
        if tag_of(predicate) in OF_THE_SIZE:
            verdicts.unrunnable.update(dict.fromkeys(refused, _spell(predicate)))
        else:
            verdicts.unsure.update(refused)
    for mapping, own_positions in tasks.items():
        numbers = np.flatnonzero(np.isin(positions, own_positions))
        refused = numbers[~can_hold_buffers(mapping, call, sizes[numbers])].tolist()
        verdicts.unrunnable.update(dict.fromkeys(refused, "WorkspaceCheck"))
    return verdicts


def _spell(predicate: Predicate) -> str:
    value = predicate.get("value")
    return f"{predicate['type']} {value}" if type(value) in (int, float) else tag_of(predicate)


def _contested_rows(tables: Sequence[TranslatedFile], target: Target) -> dict[str, list[int]]:
    """The rows whose key stands twice in a table, by path. Any other row is the nearest to its own size."""
    keys: dict[Kind, list[tuple[int, ...]]] = defaultdict(list)
    for _, logic, unit in tables:
        keys[logic.header.kind] += unit.keys
    repeated = {kind: {key for key, times in Counter(own).items() if times > 1} for kind, own in keys.items()}
    contested = {}
    for file, logic, _ in tables:
        if twice := repeated[logic.header.kind]:
            key_of = key_function(logic.header, target)
            contested[file.path] = [number for number, row in enumerate(logic.rows) if key_of(row.size) in twice]
    return contested


def _selector(tables: Sequence[TranslatedFile], target: Target) -> Selector:
    """A selector that starts in the part, so that every call reaches its tables."""
    files = [
        FileInMemory(file.location, file.header, partial(contents_of, unit, file.header, target))
        for file, _, unit in tables
    ]
    library = build_part("part", enumerate(files), target)
    return Selector(library, lambda _: library)


@np.errstate(divide="ignore")
def _never_picked(logic: Logic, numbers: list[int], call: Call, selector: Selector, file_number: int) -> list[int]:
    """The rows among these whose kernel gets no call of their size."""
    kind, library = logic.header.kind, selector.root

    @cache
    def demands(index: int) -> frozenset[bytes]:
        """What a solution asks of a call besides its size."""
        conditions = library.record(index).problem_conditions()
        return frozenset(each for each in conditions if tag_of(msgspec.msgpack.decode(each)) not in OF_THE_SIZE)

    rows = [logic.rows[number] for number in numbers]
    try:
        choices = selector.select(call, _sizes(rows))
    except MALFORMED:  # a condition of some kernel in the table makes no sense, so no choice can be told
        return []
    hidden = []
    for number, row, choice in zip(numbers, rows, choices, strict=True):
        own = index_of(file_number, row.position)
        if kind in choice.passed:
            hidden.append(number)
        elif choice.index is not None and choice.table == kind and choice.name != library.names[own]:
            # An Equality table tries one row. The others go on to the next for a call that the first turns down.
            is_a_fallback = kind != Kind.EQUALITY and not demands(choice.index) <= demands(own)
            if not is_a_fallback:
                hidden.append(number)
    return hidden


def by_part(tree: Sequence[LogicFile], target: Target) -> list[list[LogicFile]]:
    """The files in groups that go into one part of a library, and so must be checked together."""
    groups: dict[Hashable, list[LogicFile]] = defaultdict(list)
    for file in tree:
        try:
            key: Hashable = (file.header.revision, target.part_name(file.header))
        except (NotCompilableError, *MALFORMED):
            key = file.path
        groups[key].append(file)
    return list(groups.values())


def build_findings(
    part: Sequence[tuple[LogicFile, Logic]], target: Target, custom_kernels: CustomKernels
) -> Iterator[Finding]:
    """The faults that building one group of `by_part` shows. Its rows must all have their solutions."""
    translated = []
    root = branches.Branch(NodeType.PROBLEM)
    for file, logic in part:
        file = replace(file, location=file.path, header=logic.header)
        try:
            if not choose_files([file], target, "lazy", None)[0] or logic.header.quoted_architecture:
                continue
            unit, _ = translate(replace(logic, path=file.path), target, custom_kernels)
            tables = branches.leaves(Member(file, list(range(len(logic.solutions)))), unit, target)
        except InputError as error:
            for fault in error.faults:
                yield Finding(file.path, Code.NOT_COMPILABLE, fault.removeprefix(f"{file.path}: "))
            continue
        try:
            for step, leaf in tables:
                root.add([step], leaf)
        except InputError as error:
            yield Finding(file.path, Code.COLLISION, str(error))
            continue
        translated.append(TranslatedFile(file, logic, unit))
    yield from row_findings(translated, target)
