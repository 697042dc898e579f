"""The rows of PyTorch's TunableOp, tuned and untuned. Their sizes are already those of BLAS."""

import re
from typing import NamedTuple

from tunemerge.formats.call_fields import call_of, with_torch_compute_type
from tunemerge.formats.cells import CUT_OFF, Unreadable, figure
from tunemerge.formats.index_results import Numbering
from tunemerge.gemm.workload import WorkloadCall

_BETWEEN = r"[\"']?[ ]*[,;\t| ][ ]*[\"']?"
_OPERATOR = re.compile(r"(ScaledGemm|GemmAndBias|GemmStridedBatched|Gemm)TunableOp_")
_ROW = re.compile(
    rf"(?P<types>[\w:<>]+)_[NTC]{{2}}{_BETWEEN}(?P<transposes>[ntc]{{2}})_(?P<m>\d+)_(?P<n>\d+)_(?P<k>\d+)"
    r"(?:_B_(?P<batch>\d+))?(?:_ld_(?P<lda>\d+)_(?P<ldb>\d+)_(?P<ldc>\d+))?"
    r"(?:_rw_(?P<rowwise>[01]))?(?:_bias_(?P<biastype>\w+))?(?!\w)"
    rf"(?:{_BETWEEN}(?P<solution>[A-Za-z][\w-]*))?(?:{_BETWEEN}(?P<time>[\w.,+-]*\w))?"
)
_WILDCARD = re.compile(r"\b[ntc]{2}_\w*\*")
_SCALED_TYPE = re.compile(r"Float\d_[a-z]\w+?(?:_x2)?(?=_[A-Zfd]|$)|[^_]+")
_SOLUTION = re.compile(r"Gemm_(Rocblas|Hipblaslt)_(?:[NTC]{2}_)?(-?\d{1,18})")


class TunableOpRow(NamedTuple):
    call: WorkloadCall
    numbering: Numbering | None = None  # None in a file of untuned calls
    number: int | None = None
    backend: str = ""
    has_time: bool = False
    microseconds: float | None = None


def read_row(line: str) -> TunableOpRow | None:
    operator = _OPERATOR.search(line)
    if not operator:
        return None
    row_text = line.partition("BLAS_PARAMS")[0]  # which repeats the call
    if _WILDCARD.search(row_text):
        raise Unreadable("has a wildcard for a size, and so is no single call. Tune the sizes that it stands for.")
    found = _ROW.match(row_text, operator.end())
    if not found or (operator[1] == "GemmStridedBatched" and not found["batch"]):
        raise Unreadable(CUT_OFF)
    call = _call(operator[1], {name: value for name, value in found.groupdict().items() if value})
    solution = found["solution"]
    if not solution:
        return TunableOpRow(call)
    milliseconds = figure(found["time"] or "")
    row = TunableOpRow(call, has_time=bool(found["time"]), microseconds=milliseconds and milliseconds * 1e3)
    if numbered := _SOLUTION.fullmatch(solution):
        numbering = Numbering.ROCBLAS if numbered[1] == "Rocblas" else Numbering.HIPBLASLT
        return row._replace(numbering=numbering, number=int(numbered[2]))
    if solution == "Default":
        return row._replace(numbering=Numbering.DEFAULT)
    return row._replace(numbering=Numbering.OTHER, backend=solution) if row.has_time else TunableOpRow(call)


def _call(operator: str, fields: dict[str, str]) -> WorkloadCall:
    types = fields.pop("types")
    if operator == "ScaledGemm":
        names = _SCALED_TYPE.findall(types)
        if len(names) != 3:
            raise Unreadable(f"has {types[:60]!r} for its three types. Restore the row as PyTorch wrote it.")
        fields |= zip(("atype", "btype", "dtype"), names, strict=True)
        fields["scalea"] = "2" if fields.get("rowwise") == "1" else "1"
    else:
        fields |= {"atype": types, "dtype": "float" if types == "tf32" else types}
    has_bias = operator == "GemmAndBias" or fields.get("biastype", "None") != "None"
    fields |= {"biasvector": str(has_bias), "ldd": fields.get("ldc", "")}
    return with_torch_compute_type(call_of(fields, None))._replace(is_strided=True)
