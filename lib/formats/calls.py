"""The one reader of GEMM calls, and of the results that name a solution for them.

A file is read once, a line at a time, and may mix every format with any other text.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TextIO

from tunemerge.formats import log_lines, tensile_files, tunableop
from tunemerge.formats.bench_output import BenchSearch, origin_after, result_of
from tunemerge.formats.call_fields import Fields, aiter_call, call_of, count_of
from tunemerge.formats.cells import CUT_OFF, RECORD_CALLS, Unreadable, figure, is_rule
from tunemerge.formats.counted_lines import LEADING_NUMBER, CountHeader, LeadingNumber, LeadingNumbers, count_header_in
from tunemerge.formats.distinct_lines import DistinctLine, cut_off, logged_twice
from tunemerge.formats.index_results import Flaw, IndexResult, Producer, Tool, gflops_of
from tunemerge.formats.log_lines import Layer, Logged, Ran
from tunemerge.formats.tables import HEADER_LINES, table_rows
from tunemerge.formats.tool_tables import ColumnHeader, TableKind, header_in, row_in
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.util import files
from tunemerge.util.errors import InputError, describe_os_error
from tunemerge.util.wording import counted

MAX_LINE_CHARACTERS = 16 << 20
_REMEMBERED_CHARACTERS = 48 << 20  # of distinct lines, each of which is then parsed only once
_TABLE_CHARACTERS = 32 << 20  # before a log's first call; a longer text is no table with a title
_BARE_HEADER = re.compile(r"\W*(?:B\W+)?M\W+N\W+K\W*", re.IGNORECASE)
_AITER_FILE_NAME = re.compile(r"untuned.*gemm|gemm.*untuned", re.IGNORECASE)


@dataclass
class Workload:
    calls: Counter[WorkloadCall] = field(default_factory=Counter)  # how often each was made
    ran: dict[WorkloadCall, Counter[Ran]] = field(default_factory=dict)  # where a log says
    timed: Counter[WorkloadCall] = field(default_factory=Counter)  # how many of those a profiler timed in the program
    seconds: dict[WorkloadCall, float] = field(default_factory=dict)  # that those took together
    results: list[IndexResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on what was passed over
    unread: list[str] = field(default_factory=list)  # of the notes, those on lines that were meant as calls
    in_order: list[WorkloadCall] = field(default_factory=list)  # one for each line, if that was asked for


def read_workload(
    *paths: str | Path, keep_order: bool = False, leading_number: LeadingNumber | None = None
) -> Workload:
    """A file without any GEMM call is bad input. `leading_number` says what a number before a log's line is."""
    workload = Workload()
    for path in paths:
        try:
            # A program's other output need not be text, and must not refuse the log.
            with open(path, encoding="utf-8-sig", errors="replace") as stream:
                _CallReader(str(path), workload, keep_order, leading_number).read(_lines_of(stream, path))
        except OSError as error:
            raise InputError(describe_os_error(error)) from None
    return workload


def _lines_of(stream: TextIO, path: str | Path) -> Iterator[str]:
    for number, line in enumerate(iter(partial(stream.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{path}: line {number} is past the limit of {MAX_LINE_CHARACTERS >> 20} MiB for one line. "
                "Give a text file with one call or result on each line."
            )
        yield line


class _CallReader:
    def __init__(self, path: str, workload: Workload, keep_order: bool, leading_number: LeadingNumber | None) -> None:
        self._path, self._workload = path, workload
        self._entries: list[DistinctLine] = []
        self._order: list[DistinctLine] | None = [] if keep_order else None
        self._known: dict[str, list[DistinctLine]] = {}
        self._remembered = 0
        self._last: DistinctLine | None = None  # the command that a printed result may belong to
        self._header: ColumnHeader | None = None
        self._count_header: CountHeader | None = None
        self._numbers = LeadingNumbers(leading_number)
        self._origin = Producer()
        self._search = BenchSearch(workload.results.append)
        self._tuned: dict[WorkloadCall, bool] = {}  # TunableOp's results, and whether each has a time
        self._unread: list[tuple[int, str]] = []  # the first few
        self._unread_count = self._other_lines = 0
        self._is_log = False
        self._text: list[str] | None = []  # until it is clear that the file is no table

    def read(self, lines: Iterator[str]) -> None:
        head = []
        for line in lines:
            head.append(line)
            if line.strip() not in ("", "---") and not line.startswith("#"):
                break
        is_text = head and not log_lines.logged_part(head[-1]) and "TunableOp_" not in head[-1]
        header = header_in(head[-1]) if is_text else None
        if head and tensile_files.starts_tensile_file(head[-1]):
            files.require_within_limit(self._path, os.path.getsize(self._path))
            self._read_tensile_file(head[-1], "".join([*head, *lines]))
        elif header and header.source == TableKind.OWN and header.separator != "|":
            self._read_table([*head, *lines])  # whose cells may quote a command
        else:
            self._read_lines(chain(head, lines))
            if not self._is_log and self._text is not None and not self._unread_outside_tables():
                self._entries, self._unread_count, self._other_lines = [], 0, 0
                self._order = None if self._order is None else []
                self._read_table(self._text)
        self._finish()

    def _read_tensile_file(self, first_line: str, text: str) -> None:
        entries = tensile_files.entries_in(first_line, text, self._path)
        for call in filter(None, entries):
            self._add(Logged([call]), 1)
        if others := entries.count(None):
            ranges = f"{self._path}: passed over {counted(others, 'range')} of sizes. Only exact sizes are calls."
            if others == len(entries):
                raise InputError(ranges)
            self._workload.notes.append(ranges)

    def _unread_outside_tables(self) -> bool:
        return any(reason == CUT_OFF or self._header is None for _, reason in self._unread)

    def _read_table(self, lines: list[str]) -> None:
        """People type these, so a bad row is refused."""
        known: dict[int, list[DistinctLine]] = {}
        is_aiter = self._is_bare_aiter_table(lines)
        for row in table_rows(lines, self._path):
            if row.first_line in known:
                self._count(known[row.first_line])
                continue
            try:
                call = aiter_call(row.fields) if is_aiter else call_of(row.fields, None)
                self._add(Logged([call], count_of(row.fields)), row.line)
            except Unreadable as error:
                raise InputError(f"{self._path}: line {row.line} {error}") from None
            known[row.first_line] = self._entries[-1:]

    def _is_bare_aiter_table(self, lines: list[str]) -> bool:
        """Some of AITER's files have only M, N and K, as a user's own table may. The file's name alone tells."""
        header = next(filter(_BARE_HEADER.fullmatch, lines[:HEADER_LINES]), "")
        is_aiter = bool(header and _AITER_FILE_NAME.search(os.path.basename(self._path)))
        if is_aiter:
            self._workload.notes.append(
                f"{self._path}: is named as AITER's files are, so its calls are TN with M and N swapped. "
                "If its sizes are BLAS's, take `untuned` out of its name."
            )
        elif header.isupper():
            self._workload.notes.append(
                f"{self._path}: took M and N for BLAS's. If they are PyTorch's, as in AITER's files, swap the two in "
                "the header. A header in lower case gets no such note."
            )
        return is_aiter

    def _read_lines(self, lines: Iterable[str]) -> None:
        known, numbers, kept = self._known, self._numbers, 0
        open_part, open_line = "", 0
        for number, line in enumerate(lines, 1):
            if not open_part and (entries := known.get(line)):
                self._count(entries)
                continue
            if self._count_header:
                line = self._with_count_in_front(self._count_header, line, number)
            part = self._logged_part(line)
            if not open_part and (entries := known.get(part)):
                self._count(entries)
                may_be_counted = numbers.first_line or line[0] == " "  # which spares most logs the pattern
                if may_be_counted and numbers.may_be_counts and (found := LEADING_NUMBER.match(line)):
                    self._take_number(found, entries, number)
                continue
            if self._text is not None:
                self._text.append(line)
                kept += len(line)
                if self._is_log or kept > _TABLE_CHARACTERS:
                    self._text = None
            if open_part and log_lines.goes_on(open_part, line):
                part, line = f"{open_part.rstrip()} {line}", ""
            else:
                if open_part:
                    self._read_logged(open_part, "", open_line)
                open_line = number
            open_part = part if part and log_lines.is_open(part) and len(part) < 100_000 else ""
            if not part:
                self._read_other(line, number)
            elif not open_part:
                self._read_logged(part, line, open_line)
        if open_part:
            self._read_logged(open_part, "", open_line)
        self._search.finish()

    def _with_count_in_front(self, header: CountHeader, line: str, number: int) -> str:
        try:
            row = header.as_uniq_prints(line)
        except Unreadable as error:
            self._pass_over(number, str(error))
            return "\n"
        if row:
            self._numbers.state_counts()
        return row or line

    def _logged_part(self, line: str) -> str:
        is_cell = self._header is not None and self._header.separator == "|" and "|" in line
        is_comment = "#" in line and line.lstrip().startswith("#")
        return "" if is_cell or is_comment else log_lines.logged_part(line)

    def _count(self, entries: list[DistinctLine]) -> None:
        for entry in entries:
            entry.repeats += 1
            self._last = entry
        if self._order is not None:
            self._order += entries

    def _add(self, logged: Logged, number: int) -> None:
        self._entries.append(DistinctLine(logged, number))
        self._count(self._entries[-1:])
        self._last = None

    def _pass_over(self, number: int, reason: str, count: int = 1) -> None:
        self._unread_count += count
        self._unread = sorted([*self._unread, (number, reason)])[:3]

    def _read_logged(self, part: str, line: str, number: int) -> None:
        entries = self._known.get(part)
        found = LEADING_NUMBER.match(line) if self._numbers.may_be_counts else None
        if entries is None:
            entries, pieces = [], log_lines.pieces_of(part)
            for piece in pieces:
                try:
                    entries.append(DistinctLine(log_lines.read_piece(piece), number))
                except Unreadable as error:
                    self._pass_over(number, str(error))
            self._entries += entries
            self._is_log |= any(entry.logged.calls for entry in entries)
            if len(entries) == len(pieces):
                self._remember(part, "" if found else line, entries)
        self._count(entries)
        if found:
            self._take_number(found, entries, number)

    def _take_number(self, found: re.Match[str], entries: list[DistinctLine], number: int) -> None:
        for entry in entries:
            entry.further += self._numbers.take(found, number, is_repeat=entry.repeats > 1) - 1

    def _remember(self, part: str, line: str, entries: list[DistinctLine]) -> None:
        """The whole line too, since most logs put the same text before each call, or none."""
        self._remembered += len(part) + len(line)
        if self._remembered > _REMEMBERED_CHARACTERS:
            self._known.clear()
            self._remembered = 0
        self._known[part] = self._known[line or part] = entries

    def _read_other(self, line: str, number: int) -> None:
        try:
            is_read = not line.lstrip().startswith("#") and (
                self._read_tunableop(line, number) or self._read_row(line, number) or self._read_between_rows(line)
            )
        except Unreadable as error:
            self._pass_over(number, str(error))
            return
        if not is_read and line.strip(",;\t \n"):
            self._other_lines += 1

    def _read_between_rows(self, line: str) -> bool:
        if origin := origin_after(line, self._origin):
            self._origin = origin
        elif header := header_in(line):
            self._header = header
        elif not self._entries and (count_header := count_header_in(line)):
            self._count_header = count_header
        elif self._count_header and not line.strip("-|: \n"):
            pass  # the rule under it
        elif not (self._header and is_rule(line)) and not self._search.read(line):
            if self._header and self._header.source == TableKind.OWN and self._header.separator in "| ":
                self._header = None  # other text ends such a table
            return False
        return True

    def _read_tunableop(self, line: str, number: int) -> bool:
        row = tunableop.read_row(line) if "TunableOp_" in line else None
        if row is None:
            return False
        self._is_log = True
        if not line.endswith("\n") and not row.has_time and self._tuned and all(self._tuned.values()):
            raise Unreadable(CUT_OFF)
        self._add(Logged([row.call]), number)
        self._remember(line, "", self._entries[-1:])
        if row.numbering and row.call not in self._tuned:  # PyTorch too takes the first
            self._tuned[row.call] = row.has_time
            gflops = gflops_of(row.call, row.microseconds)
            result = IndexResult(
                call=row.call,
                tool=Tool.TUNABLEOP,
                numbering=row.numbering,
                number=row.number,
                path=self._path,
                line=number,
                backend=row.backend,
                gflops=gflops,
                flaw=Flaw.UNTIMED if row.has_time and not gflops else None,
                origin=self._origin,
            )
            self._workload.results.append(result)
        return True

    def _read_row(self, line: str, number: int) -> bool:
        found = row_in(line, self._header)
        if found is None:
            return False
        header, fields = found
        self._is_log |= header.source != TableKind.OWN
        if not fields:
            self._add(Logged([]), number)
            return True
        call = header.call(fields)
        result = result_of(header.source, fields, call, self._origin, self._path, number)
        is_new = True
        if result and header.source == TableKind.HIPBLASLT_BENCH:
            is_new = self._search.add(result, header.position)
        elif result:
            self._workload.results.append(result)
        if is_new and not self._repeats_command(call, fields):
            seconds = figure(fields["seconds"]) if header.source == TableKind.TRACELENS else None
            self._add(Logged([call], count_of(fields), seconds=seconds), number)
        return True

    def _repeats_command(self, call: WorkloadCall, fields: Fields) -> bool:
        """A bench program prints the call that it was given."""
        command, self._last = self._last, None
        return "transa" in fields and any(
            (own.size, own.transposes) == (call.size, call.transposes)
            and (not (own.types and call.types) or call.types.a == own.types.a)
            for own in (command.logged.calls if command else ())
        )

    def _finish(self) -> None:
        workload, path = self._workload, self._path
        cut = cut_off(self._entries)
        for entry in cut:
            self._pass_over(entry.line, CUT_OFF, entry.repeats)
        whole = [entry for entry in self._entries if entry not in cut]
        if self._numbers.are_counts:
            for entry in whole:
                entry.repeats += entry.further
        unread = []
        if self._unread_count:
            line, reason = self._unread[0]
            lines = counted(self._unread_count, "line")
            unread = [f"{path}: passed over {lines} with a call that cannot be read. Line {line} {reason}"]
        if not any(entry.logged.calls for entry in whole):
            raise InputError(f"{path}: has no GEMM call. {RECORD_CALLS}, or give a table of sizes.", *unread)
        workload.unread += unread
        workload.notes += [*unread, *self._numbers.notes(path)]
        self._add_calls(whole)
        if others := self._other_lines + sum(entry.repeats for entry in whole if not entry.logged.calls):
            workload.notes.append(f"{path}: passed over {counted(others, 'line')} with no GEMM call.")

    def _add_calls(self, entries: list[DistinctLine]) -> None:
        workload, twice = self._workload, logged_twice(entries)
        calls_of: dict[DistinctLine, list[WorkloadCall]] = {}
        lacks_scales = False
        for entry in entries:
            logged, count = entry.logged, entry.count
            calls = [call for call in logged.calls if (entry, call.size) not in twice] if twice else logged.calls
            if self._order is not None:
                calls_of[entry] = calls
            for call in calls:
                workload.calls[call] += count
                if logged.ran:
                    workload.ran.setdefault(call, Counter())[logged.ran] += count
                if logged.seconds:
                    workload.timed[call] += count
                    workload.seconds[call] = workload.seconds.get(call, 0) + logged.seconds * entry.repeats
                lacks_scales |= logged.layer == Layer.TRACE and call.types is not None and "Float8" in call.types.a
        workload.in_order += (call for entry in self._order or () for call in calls_of.get(entry, ()))
        if twice:
            workload.notes.append(f"{self._path}: has calls in several layers of logging, and each counts once.")
        if lacks_scales:
            workload.notes.append(
                f"{self._path}: a trace does not tell the scales of fp8 calls, so they are read as having none. "
                "HIPBLASLT_LOG_MASK=32 records them."
            )
