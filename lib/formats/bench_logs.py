"""The calls in a log of rocblas-bench or hipblaslt-bench: command lines, a profile's records, and printed results."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_COMMAND = re.compile(r"(?:rocblas|hipblaslt)-bench\s")
_OPTION = re.compile(r"(?<!\S)--?(\w+)[ =]+(?!-)(\S+)")
_RECORD = re.compile(r"^[ \t]*(?:- )?\{.*(?:rocblas_)?function:", re.MULTILINE)
_FIELD = re.compile(r"\b(\w+):\s*['\"]?([\w.]+)")
_RESULT_HEADER = re.compile(r"\s*(?:\[\d+\]:)?((?:\w+,)*transA,transB,.*)")
# A table of the user's own may have the columns of a result, so printed output is known by what comes with them.
_PRINTED = re.compile(r"^[ \t]*(?:\[\d+\]:(?:\w+,)*transA,|Query device success|rocBLAS version)", re.MULTILINE)
_TYPED_FUNCTION = re.compile(r"rocblas_([hsdcz])gemm")
_TYPE_OF_LETTER = {"h": "f16_r", "s": "f32_r", "d": "f64_r", "c": "f32_c", "z": "f64_c"}

_Options = dict[str, str]


class LoggedCall(NamedTuple):
    line: int
    size: list[str]  # m, n, batch and k, as they are written
    transposes: tuple[bool, bool]
    input_type: str | None


def is_logged_call(line: str) -> bool:
    return bool(_COMMAND.search(line) or _RECORD.match(line) or _PRINTED.match(line))


def is_log(text: str) -> bool:
    return bool(_COMMAND.search(text) or _RECORD.search(text) or _PRINTED.search(text))


def logged_calls(lines: Sequence[str]) -> Iterator[LoggedCall]:
    last = None
    for number, options, is_result in _entries(lines):
        function = _first_of(options, "f", "function", "rocblas_function") or "gemm"
        takes_sizes_from_a_file = "yaml" in options or "data" in options
        if ("gemm" in function or "matmul" in function) and not takes_sizes_from_a_file:
            call = _call(number, options, function)
            # A result repeats the command that it follows, and is printed for each solution that was timed.
            if not (is_result and last and _repeats(call, last)):
                yield call
            last = call


def _repeats(call: LoggedCall, last: LoggedCall) -> bool:
    is_same_type = None in (call.input_type, last.input_type) or call.input_type == last.input_type
    return (call.size, call.transposes) == (last.size, last.transposes) and is_same_type


def _entries(lines: Sequence[str]) -> Iterator[tuple[int, _Options, bool]]:
    """The number and the options of each line that has any, and whether it is a printed result."""
    columns: list[str] = []
    for number, line in enumerate(lines, 1):
        is_result = False
        if _COMMAND.search(line):
            pairs = _OPTION.findall(line)
        elif _RECORD.match(line):
            pairs = _FIELD.findall(line)
        elif header := _RESULT_HEADER.match(line):
            columns, pairs = _cells(header[1]), []
        else:
            pairs = list(zip(columns, _cells(line), strict=False))
            is_result = dict(pairs).get("transA") in ("N", "T", "C")
            pairs = pairs if is_result else []
        if pairs:
            yield number, {name.lower(): value for name, value in pairs}, is_result


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split(",")]


def _call(number: int, options: _Options, function: str) -> LoggedCall:
    m, n, k = (_first_of(options, name, f"size{name}") or "" for name in "mnk")
    a, b = (_first_of(options, f"transpose{side}", f"trans{side}") or "N" for side in "ab")
    typed = _TYPED_FUNCTION.match(function)
    input_type = _first_of(options, "a_type", "r", "precision") or (_TYPE_OF_LETTER[typed[1]] if typed else None)
    size = [m, n, options.get("batch_count", "1"), k]
    return LoggedCall(number, size, (a.upper() != "N", b.upper() != "N"), input_type)


def _first_of(options: _Options, *names: str) -> str | None:
    return next((options[name] for name in names if name in options), None)
