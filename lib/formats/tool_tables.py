"""Tables among other text, a line at a time: what the bench programs print, and the files of the tuning tools."""

import re
from enum import Enum, auto
from typing import NamedTuple

from tunemerge.formats import tracelens
from tunemerge.formats.call_fields import Fields, aiter_call, call_of, is_aiter, with_torch_compute_type
from tunemerge.formats.cells import (
    CUT_OFF,
    SEPARATORS,
    SIZE_COLUMNS,
    Unreadable,
    cells_in,
    is_rule,
    plain_name,
    split_header,
    split_sizes,
    sums_up,
    whole_number,
)
from tunemerge.formats.tensile_files import fields_of_kernel
from tunemerge.gemm.workload import WorkloadCall

_MAY_NAME_K = re.compile(r"[kK](?![A-Za-z]{2})(?<![a-df-wyzA-DF-WYZ0-9][kK])")
_POSITION = re.compile(r"\s*\"?\[(\d{1,9})\]:")
_BENCHMARK_SIZE = {"sizei": "m", "sizej": "n", "sizek": "batch", "sizel": "k"}
_STARTS_WITH_TRANSPOSES = re.compile(r"\s*\"?[NTC]\"? *([,;\t]) *\"?[NTC]\"? *\1")


class TableKind(Enum):
    OWN = auto()  # a table of the user's
    HIPBLASLT_BENCH = auto()
    ROCBLAS_BENCH = auto()
    TUNING_FILE = auto()
    GEMM_TUNE = auto()
    AITER = auto()
    TRACELENS = auto()
    BENCHMARK_DATA = auto()  # Tensile's, with a column for each kernel


class ColumnHeader(NamedTuple):
    source: TableKind
    names: list[str]
    separator: str
    position: int | None = None  # of a candidate in hipblaslt-bench's list
    joined: frozenset[int] = frozenset()  # the columns of a Markdown table that hold a whole size
    kernel: str = ""  # in benchmark data, whose longest column names are those of kernels

    def call(self, fields: Fields) -> WorkloadCall:
        if self.source == TableKind.AITER:
            return aiter_call(fields)
        if self.source == TableKind.TRACELENS:
            return with_torch_compute_type(call_of(fields, None))._replace(is_strided=True)
        if self.source == TableKind.OWN:
            return call_of(fields, None)
        if self.source == TableKind.BENCHMARK_DATA:
            return call_of({name: fields[name] for name in SIZE_COLUMNS} | fields_of_kernel(self.kernel), None)
        is_rocblas = self.source in (TableKind.ROCBLAS_BENCH, TableKind.GEMM_TUNE)
        return call_of(fields, "tensile" if is_rocblas else "tensilelite")


# The files that have no header, or whose runtime goes by the number of fields.
_GEMM_TUNE = "transa transb m n batchcount k alpha beta lda ldb ldc {} inputtype outputtype computetype solutionindex"
_TUNING_FILE = (
    "transa transb groupedgemm batchcount m n k alpha lda stridea beta ldb strideb ldc stridec ldd strided atype btype "
    "ctype dtype computetype scalea scaleb scalec scaled amaxd activationtype biasvector biastype rotatingbuffer "
    "hipblasltgflops hipblasltgbs us solutionindex gcnarchname cus"
)
_BY_FIELD_COUNT = {
    len(names.split()): (source, names.split())
    for source, names in (
        (TableKind.GEMM_TUNE, _GEMM_TUNE.format("")),
        (TableKind.GEMM_TUNE, _GEMM_TUNE.format("stridea strideb stridec")),
        (TableKind.TUNING_FILE, _TUNING_FILE),
    )
}


def _without_padding(cells: list[str]) -> list[str]:
    """A spreadsheet makes every row as long as the longest."""
    while cells and not cells[-1]:
        cells.pop()
    return cells


def header_in(line: str) -> ColumnHeader | None:
    if not _MAY_NAME_K.search(line) and "perf_params" not in line:
        return None
    position = _POSITION.match(line)
    for separator in SEPARATORS:
        cells = _without_padding(cells_in(line[position.end() :] if position else line, separator))
        joined: frozenset[int] = frozenset()
        if separator == "|" and "|" in line:
            cells, joined = split_header(cells)
        names = [plain_name(cell).replace("soulution", "solution") for cell in cells]
        if tracelens.is_header(names) and separator != " ":
            return ColumnHeader(TableKind.TRACELENS, names, separator)
        if _BENCHMARK_SIZE.keys() <= set(names):
            names = [_BENCHMARK_SIZE.get(name, name) for name in names]
            return ColumnHeader(TableKind.BENCHMARK_DATA, names, separator, kernel=max(cells, key=len))
        if all(any(name in names for name in SIZE_COLUMNS[key]) for key in "mnk"):
            source = _source(frozenset(names), is_candidate=bool(position))
            return ColumnHeader(source, names, separator, int(position[1]) if position else None, joined)
    return None


def _source(names: frozenset[str], *, is_candidate: bool) -> TableKind:
    if is_aiter(names) and "transa" not in names:
        return TableKind.AITER
    if {"solutionindex", "gcnarchname"} <= names:
        return TableKind.TUNING_FILE
    if {"solutionindex", "inputtype", "transa"} <= names:
        return TableKind.GEMM_TUNE
    if "rocblasgflops" in names:
        return TableKind.ROCBLAS_BENCH
    return TableKind.HIPBLASLT_BENCH if is_candidate or "hipblasltgflops" in names else TableKind.OWN


def row_in(line: str, header: ColumnHeader | None) -> tuple[ColumnHeader, Fields] | None:
    """The cells of a row by their names, with the header that it follows. None for a line that is no row.

    A row that is no GEMM has no fields.
    """
    if header and header.source == TableKind.TRACELENS:
        return _tracelens_row(line, header)
    start = _STARTS_WITH_TRANSPOSES.match(line)
    if start and (header is None or header.source in (TableKind.GEMM_TUNE, TableKind.TUNING_FILE)):
        cells = _without_padding(cells_in(line, start[1]))
        if len(cells) in _BY_FIELD_COUNT and not (header and len(header.names) == len(cells)):
            header = ColumnHeader(*_BY_FIELD_COUNT[len(cells)], start[1])
        elif header is None:
            raise Unreadable(f"has {len(cells)} fields and no header. It may be cut off; restore it.")
    if header is None or header.separator not in line:
        return None
    names, cells = header.names, split_sizes(cells_in(line, header.separator), header.joined)
    fields = dict(reversed(list(zip(names, cells, strict=False))))  # of equal names the first counts
    sides = [fields.get(name, "") for key in "mnk" for name in SIZE_COLUMNS[key]]
    numbers = sum(whole_number(side) is not None for side in sides)
    if sums_up(cells) or not (start or numbers >= (3 if header.separator == " " else 2)):
        return None
    if any(cells[len(names) :]):
        raise Unreadable("has more cells than there are columns. Check its separators.")
    if len(cells) < len(names) and header.source != TableKind.OWN and names[len(cells) :] != ["kernelname"]:
        raise Unreadable(CUT_OFF)
    return header, dict.fromkeys(names, "") | fields


def _tracelens_row(line: str, header: ColumnHeader) -> tuple[ColumnHeader, Fields] | None:
    cells = cells_in(tracelens.without_event_numbers(line), header.separator)
    if sum(map(bool, cells)) < 2 or is_rule(line) or "name" in map(plain_name, cells) or sums_up(cells):
        return None
    if len(cells) < len(header.names):
        raise Unreadable("has fewer cells than there are columns. Restore the row as TraceLens wrote it.")
    return header, tracelens.blas_fields(dict(zip(header.names, cells, strict=False)))
