"""TraceLens's tables `GEMM` and `unified_perf_summary`, which have a program's own counts and kernel times.

Follows the class GEMM in TraceLens's perf_model.py: the sizes and types are PyTorch's, and the transposes are those in
the kernel's name, and so BLAS's already.
"""

import re
from collections.abc import Collection

from tunemerge.formats.call_fields import Fields, count_of, first_of, is_on
from tunemerge.formats.cells import figure, plain_name

_PARAMETER = re.compile(r"'(\w+)': (\([^)]*\)|[^,}]+)")
_BIAS_IS_A_MATRIX = re.compile(r"[\[(]{2}\d+, \d")  # the first input has two sides or more
_EVENT_NUMBERS = re.compile(r"'gpu_op_uids': \[[\d, ]*\]")
_IN_BLAS_ORDER = "tex_ts::te_gemm_ts"


def is_header(names: Collection[str]) -> bool:
    return "perfparams" in names or all(name in names for name in ("name", "paramm", "paramn", "paramk"))


def without_event_numbers(line: str) -> str:
    """There is one for each call, so a cell can grow past the limit of Python's CSV reader."""
    return _EVENT_NUMBERS.sub("", line)


def blas_fields(row: Fields) -> dict[str, str]:
    """The call of a row, with its `count` and its total `seconds`. Empty if the row is no call of a BLAS library."""
    operator = row.get("name", "")
    given = {name.removeprefix("param"): cell for name, cell in row.items() if name.startswith("param")}
    given |= {plain_name(name): value for name, value in _PARAMETER.findall(row.get("perfparams", ""))}
    kernels = "".join(cell for name, cell in row.items() if "kerneldetails" in name or "kernelnames" in name)
    has_own_kernel = kernels and "Cijk_" not in kernels and not operator.startswith("aten::")
    if not given.get("k") or row.get("opcategory", "GEMM") != "GEMM" or has_own_kernel:
        return {}
    m, n = given.get("m", ""), given.get("n", "")
    a, b, *_ = *map(_type_word, _items(given.get("dtypeab", ""))), "", ""
    if operator != _IN_BLAS_ORDER:
        m, n, a, b = n, m, b or a, a
    fields = {"m": m, "n": n, "k": given["k"], "batch": given.get("b") or "1", "atype": a, "btype": b}
    fields["transposes"] = _transposes(given, operator)
    if "float8" not in a.lower():  # whose output type and scales the table does not have
        is_added = "baddbmm" in operator or _BIAS_IS_A_MATRIX.match(first_of(row, "inputdimsfirst", "inputdims"))
        has_bias = is_on(given, "bias") and not (operator.startswith("aten::") and is_added)
        fields |= {"dtype": "i32" if a == "i8" else a, "biasvector": str(has_bias)}
    fields["count"] = first_of(row, "namecount", "operationcount")
    return fields | {"seconds": _seconds(row, count_of(fields))}


def _items(cell: str) -> list[str]:
    """The items of a tuple as Python prints it."""
    return [item.strip(" '") for item in cell.strip("()[]").split(",") if item.strip() not in ("", "None")]


def _type_word(name: str) -> str:
    return "i8" if name == "signed char" else name if "complex" in name else name.removeprefix("c10::")


def _transposes(given: Fields, operator: str) -> str:
    """Without a kernel that tells them, they follow from the strides. PyTorch's second operand is BLAS's A."""
    stated = _items(given.get("transpose", ""))
    if len(stated) == 2:
        return "".join("T" if word == "True" else "N" for word in stated)
    strides = [_items(given.get(name, "")) for name in ("strideb", "stridea")]
    if operator.startswith("aten::") and all(strides):
        return "".join("N" if each[-1] == "1" else "T" for each in strides)
    return ""


def _seconds(row: Fields, count: int) -> str:
    # A plain name loses the µ of "Kernel Time (µs)_sum".
    for statistic, factor in (("sum", 1), ("mean", count)):
        if microseconds := figure(first_of(row, f"kerneltimes{statistic}", f"kerneltimeus{statistic}")):
            return repr(microseconds * factor / 1e6)
    return ""
