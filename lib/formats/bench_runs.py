"""The results in the rows of the tuning tools. hipblaslt-bench prints a row for each candidate, and then its winner."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from tunemerge.formats.call_fields import Fields, first_of
from tunemerge.formats.cells import Unreadable, figure, whole_number
from tunemerge.formats.index_results import IndexResult, Numbering, Origin, Tool, gflops_of
from tunemerge.formats.tool_tables import Source
from tunemerge.gemm.hardware import architectures_in
from tunemerge.gemm.workload import WorkloadCall

_TOOLS = {
    Source.HIPBLASLT_BENCH: (Tool.HIPBLASLT_BENCH, Numbering.HIPBLASLT),
    Source.TUNING_FILE: (Tool.TUNING_FILE, Numbering.HIPBLASLT),
    Source.GEMM_TUNE: (Tool.GEMM_TUNE, Numbering.ROCBLAS_OVERRIDE),
    Source.AITER: (Tool.AITER, Numbering.OTHER),
}
_AITER_NUMBERINGS = {"hipblaslt": Numbering.HIPBLASLT, "rocblas": Numbering.ROCBLAS, "torch": Numbering.DEFAULT}
_DETAIL = re.compile(r"--(Solution index|Solution name|kernel name): *([\w.-]*)")
_STATEMENT = re.compile(
    r"(?:Validator\W+(?P<key>[A-Z_]+)|(?P<banner>Git Version|hipBLASLt git version|rocBLAS version|Device ID \d+ ):)"
    r"\W+(?P<value>[^,;\t\"\n]*)"
)
_STATED_FIELDS = {
    "HIPBLASLT_VERSION": "hipblaslt_version",
    "Git Version": "hipblaslt_version",
    "hipBLASLt git version": "hipblaslt_version",
    "ROCBLAS_VERSION": "rocblas_version",
    "rocBLAS version": "rocblas_version",
    "ROCM_VERSION": "rocm_version",
    "HIP_VERSION": "rocm_version",
}


def origin_after(line: str, origin: Origin) -> Origin | None:
    """None unless the line is a validator, or one of a banner."""
    found = _STATEMENT.search(line) if "ersion" in line or "Validator" in line or "Device ID" in line else None
    if not found:
        return None
    if field := _STATED_FIELDS.get(found["key"] or found["banner"]):
        return replace(origin, **{field: found["value"].strip()})
    architectures = architectures_in(found["value"])
    return replace(origin, architecture=architectures[0]) if architectures else origin


def result_of(
    source: Source, fields: Fields, call: WorkloadCall, origin: Origin, path: str, line: int
) -> IndexResult | None:
    """None for a row that is only a call. A row of hipblaslt-bench may get its number from the lines below it."""
    if source not in _TOOLS or (source == Source.AITER and "solidx" not in fields):
        return None
    tool, numbering = _TOOLS[source]
    backend = ""
    if source == Source.AITER:
        backend = fields.get("libtype", "").lower()
        numbering = _AITER_NUMBERINGS.get(backend, numbering)
    cell = first_of(fields, "solutionindex", "solidx")
    number = whole_number(cell.removeprefix("-"))
    if number is None and source != Source.HIPBLASLT_BENCH and numbering not in (Numbering.OTHER, Numbering.DEFAULT):
        raise Unreadable(f"has {cell[:40]!r} for the solution. Write its number in plain digits.")
    architecture = next(iter(architectures_in(first_of(fields, "gcnarchname", "gfx"))), origin.architecture)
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
        gflops=figure(fields.get("hipblasltgflops", "")) or gflops_of(call, figure(first_of(fields, "us", "soltimes"))),
        split_k=whole_number(fields.get("splitk", "")) or 0,
        workgroup_mapping=whole_number(fields.get("wgm", "")) or 0,
        failed_verification="failed" in (fields.get("atol"), fields.get("rtol")),
        origin=replace(origin, architecture=architecture, cu_count=whole_number(first_of(fields, "cus", "cunum"))),
    )


class Search:
    """One problem in the output of hipblaslt-bench. Only its last row and its fastest are kept."""

    def __init__(self, keep: Callable[[IndexResult], None]) -> None:
        self._keep = keep
        self._start()

    def _start(self) -> None:
        self._last: IndexResult | None = None
        self._fastest: IndexResult | None = None
        self._position = -1
        self._has_winner = self._winner_is_next = False
        self._offered = 0

    def read(self, line: str) -> bool:
        """Whether the line is one of those between the rows."""
        if detail := _DETAIL.search(line):
            self._describe(*detail.groups())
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
            self._fastest = _faster(self._fastest, last)
        elif last:
            self.finish()
        self._last, self._position = row, position or 0
        self._has_winner, self._winner_is_next = is_winner, False
        return not goes_on

    def finish(self) -> None:
        result = self._last
        has_lost_winner = self._has_winner and result is not None and result.number is None
        is_unfinished = not self._has_winner and (self._fastest is not None or self._offered > 1)
        if result and (has_lost_winner or is_unfinished):
            result = replace(_faster(self._fastest, result) or result, is_cut_short=True)
        if result and result.number is not None and result.number >= 0:
            self._keep(result)
        self._start()


def _faster(best: IndexResult | None, other: IndexResult) -> IndexResult | None:
    if other.number is None or other.failed_verification:
        return best
    return other if best is None or (other.gflops or 0) > (best.gflops or 0) else best
