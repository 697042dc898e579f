"""The results in the rows of the tuning tools. hipblaslt-bench prints a row for each candidate, and then its winner."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from tunemerge.formats.call_fields import Fields, first_of
from tunemerge.formats.cells import Unreadable, figure, whole_number
from tunemerge.formats.index_results import Candidate, Flaw, IndexResult, Numbering, Producer, Tool, gflops_of
from tunemerge.formats.tool_tables import TableKind
from tunemerge.gemm.datatypes import REDUCED_FLOAT, without_fnuz
from tunemerge.gemm.hardware import architectures_in
from tunemerge.gemm.workload import WorkloadCall

_TOOLS = {
    TableKind.HIPBLASLT_BENCH: (Tool.HIPBLASLT_BENCH, Numbering.HIPBLASLT),
    TableKind.TUNING_FILE: (Tool.TUNING_FILE, Numbering.HIPBLASLT),
    TableKind.GEMM_TUNE: (Tool.GEMM_TUNE, Numbering.ROCBLAS_OVERRIDE),
    TableKind.AITER: (Tool.AITER, Numbering.OTHER),
}
_AITER_NUMBERINGS = {"hipblaslt": Numbering.HIPBLASLT, "rocblas": Numbering.ROCBLAS, "torch": Numbering.DEFAULT}
_DETAIL = re.compile(r"--(Solution index|Solution name|kernel name): *([\w.-]*)")
_STATEMENT = re.compile(
    r"(?:Validator\W+(?P<key>[A-Z_]+)"
    r"|(?P<banner>Git Version|hipBLASLt (?:git )?version|rocBLAS version|Device ID \d+ ):)"
    r"\W+(?P<value>[^,;\t\"\n]*)"
)
_STATED_FIELDS = {
    "HIPBLASLT_VERSION": "hipblaslt_version",
    "hipBLASLt version": "hipblaslt_version",
    "Git Version": "hipblaslt_revision",
    "hipBLASLt git version": "hipblaslt_revision",
    "ROCBLAS_VERSION": "rocblas_version",
    "rocBLAS version": "rocblas_version",
    "ROCM_VERSION": "rocm_version",
    "HIP_VERSION": "rocm_version",
}
# By the output's type, as in `norm_check` of hipBLASLt's norm.hpp. The columns atol and rtol do not bound the norm.
_NORM_TOLERANCES = {
    "Double": 1e-12,
    "Float": 1e-5,
    "Int32": 1e-4,
    "Half": 0.01,
    "Int8": 0.01,
    "BFloat16": 0.1,
    "Float8": 0.125,
    "BFloat8": 0.25,
}
_WIDEST_TOLERANCE = 0.5  # for narrower types, and for inputs that are rounded before they are multiplied


def origin_after(line: str, origin: Producer) -> Producer | None:
    """None unless the line is a validator, or one of a banner."""
    found = _STATEMENT.search(line) if "ersion" in line or "Validator" in line or "Device ID" in line else None
    if not found:
        return None
    if field := _STATED_FIELDS.get(found["key"] or found["banner"]):
        return replace(origin, **{field: found["value"].strip()})
    architectures = architectures_in(found["value"])
    return replace(origin, architecture=architectures[0]) if architectures else origin


def result_of(
    source: TableKind, fields: Fields, call: WorkloadCall, origin: Producer, path: str, line: int
) -> IndexResult | None:
    """None for a row that is only a call. A row of hipblaslt-bench may get its number from the lines below it."""
    if source not in _TOOLS or (source == TableKind.AITER and "solidx" not in fields):
        return None
    tool, numbering = _TOOLS[source]
    backend = ""
    if source == TableKind.AITER:
        backend = fields.get("libtype", "").lower()
        numbering = _AITER_NUMBERINGS.get(backend, numbering)
    cell = first_of(fields, "solutionindex", "solidx")
    number = whole_number(cell.removeprefix("-"))
    if number is None and source != TableKind.HIPBLASLT_BENCH and numbering not in (Numbering.OTHER, Numbering.DEFAULT):
        raise Unreadable(f"has {cell[:40]!r} for the solution. Write its number in plain digits.")
    architecture = next(iter(architectures_in(first_of(fields, "gcnarchname", "gfx"))), origin.architecture)
    gflops = figure(fields.get("hipblasltgflops", "")) or gflops_of(call, figure(first_of(fields, "us", "soltimes")))
    return IndexResult(
        call=call,
        tool=tool,
        numbering=numbering,
        number=-number if number and cell.startswith("-") else number,
        path=path,
        line=line,
        backend=backend if numbering == Numbering.OTHER else "",
        solution_name=fields.get("solutionname", ""),
        kernel_name=fields.get("kernelname", ""),
        gflops=gflops,
        split_k=whole_number(fields.get("splitk", "")) or 0,
        workgroup_mapping=whole_number(fields.get("wgm", "")) or 0,
        flaw=_flaw(fields, call, gflops),
        origin=replace(origin, architecture=architecture, cu_count=whole_number(first_of(fields, "cus", "cunum"))),
    )


def fails_verification(fields: Fields, call: WorkloadCall) -> bool:
    """Whether a row of `hipblaslt-bench --verify` shows a wrong result."""
    if "failed" in (fields.get("atol", "").lower(), fields.get("rtol", "").lower()):
        return True
    error = figure(fields.get("normerror") or "0")
    return error is None or error >= _norm_tolerance(call)


def _flaw(fields: Fields, call: WorkloadCall, gflops: float | None) -> Flaw | None:
    if fails_verification(fields, call):
        return Flaw.FAILED
    states_a_time = first_of(fields, "hipblasltgflops", "us", "soltimes")
    return Flaw.UNTIMED if states_a_time and (gflops or 0) <= 0 else None


def _norm_tolerance(call: WorkloadCall) -> float:
    types = call.types
    if not (types and types.output) or call.compute_inputs or types.a == REDUCED_FLOAT:
        return _WIDEST_TOLERANCE
    return _NORM_TOLERANCES.get(without_fnuz(types.output), _WIDEST_TOLERANCE)


class BenchSearch:
    """One problem in the output of hipblaslt-bench. Its result is the fastest row without a flaw."""

    def __init__(self, keep: Callable[[IndexResult], None]) -> None:
        self._keep = keep
        self._start()

    def _start(self) -> None:
        self._last: IndexResult | None = None
        self._fastest: IndexResult | None = None
        self._candidates: list[Candidate] = []
        self._position = -1
        self._has_winner = self._winner_is_next = self._is_cut = False
        self._offered = self._row_count = 0

    def read(self, line: str) -> bool:
        """Whether the line is one of those between the rows."""
        if detail := _DETAIL.search(line):
            if line.endswith("\n"):
                self._describe(*detail.groups())
            elif detail[1] == "Solution index":  # the names follow it, so the file may end within the number
                self._is_cut = True
        elif "Winner:" in line:
            self._winner_is_next = True
        elif found := re.search(r"Is supported (\d{1,9})", line):
            self.finish()
            self._offered = int(found[1])
        else:
            return False
        return True

    def _describe(self, what: str, value: str) -> None:
        if not self._last:
            return
        if what == "Solution index":
            self._last = replace(self._last, number=whole_number(value))
        elif what == "Solution name":
            self._last = replace(self._last, solution_name=value)
        else:
            self._last = replace(self._last, kernel_name=value)

    def add(self, row: IndexResult, position: int | None) -> bool:
        """Whether the row starts another problem."""
        last, is_winner = self._last, self._winner_is_next
        is_later = is_winner or (position is not None and position > self._position)
        goes_on = last is not None and last.call == row.call and is_later and not self._has_winner
        if last and goes_on:
            self._consider(last)
        elif last:
            self.finish()
        self._last, self._position = row, position or 0
        self._has_winner, self._winner_is_next = is_winner, False
        self._row_count += 1
        return not goes_on

    def _consider(self, row: IndexResult) -> None:
        if row.number is not None and not row.flaw:
            self._candidates.append(row.as_candidate())
            if self._fastest is None or (row.gflops or 0) > (self._fastest.gflops or 0):
                self._fastest = row

    def finish(self) -> None:
        if (last := self._last) and (result := self._result(last)):
            self._keep(result)
        self._start()

    def _result(self, last: IndexResult) -> IndexResult | None:
        """None for output without --print_kernel_info, which names no solution."""
        is_one_of_many = self._row_count > 1 or self._offered > 1
        if self._is_cut or last.number is None or (is_one_of_many and not self._has_winner):
            self._consider(last)
            names_solutions = self._is_cut or self._fastest or last.number is not None
            return replace(self._fastest or last, flaw=Flaw.CUT_SHORT) if names_solutions else None
        if not is_one_of_many:
            return last
        # The winner repeats an earlier row. The bench goes by time alone, so that row may have a flaw.
        if last.flaw:
            return self._fastest.with_candidates(self._candidates) if self._fastest else last
        return last.with_candidates(dict.fromkeys([last.as_candidate(), *self._candidates]))
