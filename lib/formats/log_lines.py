"""The lines that rocBLAS and hipBLASLt log: commands for their bench programs, the records of a profile, and traces."""

import re
from enum import Enum, auto
from typing import NamedTuple

from tunemerge.formats import traces
from tunemerge.formats.call_fields import Fields, call_of, count_of, first_of, function_of, is_gemm, is_on
from tunemerge.formats.cells import CUT_OFF, Unreadable, plain_name, whole_number
from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.workload import WorkloadCall

_COMMAND = re.compile(r"(rocblas|hipblaslt)-bench(?:\.exe)?[\"']?(?=\s+-)")
_END_OF_COMMAND = re.compile(r"[;|&`#<>\x1b]")  # the last starts a colour code
_NUMBER_AT_END = re.compile(r",\"?\d+\"?$")
_OPTION = re.compile(r"\s--?([A-Za-z]\w*)(?:(?:=|\s+)(?!--|-[A-Za-z]|-$)[\"']?([^\s\"']+))?")
_RECORD = re.compile(r"\{(?=[^{]*function['\"]*:)")
_FIELD = re.compile(r"(\w+)['\"]*:\s*['\"]*([^\s,'\"}]+)")
_MEMBER_OPTIONS = frozenset("m n k sizem sizen sizek lda ldb ldc ldd stridea strideb stridec strided".split())
_SWITCHES = "biasvector scalea scaleb scalec scaled scalealphavector amaxd gradient usee groupedgemm swizzlea swizzleb"
_IS_SWITCH = frozenset(_SWITCHES.split())
_NEEDS_VALUE = frozenset("atype btype ctype dtype computetype transa transb transposea transposeb".split())
_CUT_ACTIVATIONS = {word[:end] for word in ("none", "relu", "gelu", "swish", "clamp") for end in range(len(word))}
# The options with which the runtimes start a line. People seldom type just these, in just this order.
_LOGGED_STARTS = [
    start.split()
    for start in (
        "apimethod m n k lda ldb ldc ldd",
        "apimethod groupedgemm m n k lda ldb ldc ldd",
        "f r transposea transposeb m n k alpha",
        "f transposea transposeb m n k alpha",
    )
]


class Ran(NamedTuple):
    """The solution that hipBLASLt ran."""

    solution: int  # its index
    name: str = ""


class LineEnding(Enum):
    TYPED = auto()  # the line is not as a runtime starts one, so nothing says how it should end
    WHOLE = auto()
    EARLY = auto()  # it starts as a runtime's line does, and lacks what they all have


class Layer(Enum):
    """The ways in which a runtime logs a call, of which several can be on at once. The earlier ones say more."""

    BENCH = auto()
    PROFILE_WITH_KERNELS = auto()
    PROFILE = auto()
    TRACE = auto()


class Logged(NamedTuple):
    """What one command or record says."""

    calls: list[WorkloadCall]  # several for a grouped call, and none for another function
    times: int = 1
    ran: Ran | None = None
    ending: LineEnding = LineEnding.TYPED
    options: tuple[str, ...] = ()
    layer: Layer | None = None  # None for what no runtime logged
    seconds: float | None = None  # that all its `times` took in the program


def logged_part(line: str) -> str:
    """The line from where a command, a record or a traced call starts, without what is before it. Or empty."""
    at = line.find("-bench")  # far quicker than the pattern
    if at >= 0 and (found := _COMMAND.search(line, at - len("hipblaslt"))):
        return line[found.start() :]
    if "function" in line and (found := _RECORD.search(line)):
        return "" if "BLAS_PARAMS" in line else line[found.start() :]  # that is a row of TunableOp
    return traces.traced_part(line) if "rocblas" in line else ""


def goes_on(part: str, following: str) -> bool:
    """Whether the next line belongs to it, as in a script or in YAML that was written again."""
    if part.startswith("{"):
        return following[:1].isspace() and "{" not in following
    return True


def is_open(part: str) -> bool:
    return "}" not in part if part.startswith("{") else part.rstrip().endswith("\\")


def pieces_of(part: str) -> list[str]:
    """Each command or record. Processes that share a log can start one in the middle of another."""
    if _is_trace(part):
        return [part]
    starts = [found.start() for found in (_RECORD if part.startswith("{") else _COMMAND).finditer(part)]
    return [part[start:end] for start, end in zip(starts, [*starts[1:], len(part)], strict=True)]


def read_piece(piece: str) -> Logged:
    if _is_trace(piece):
        return _read_trace(piece)
    return _read_record(piece) if piece.startswith("{") else _read_command(piece)


def _is_trace(part: str) -> bool:
    return part.startswith(("[", "rocblas_"))


def _read_trace(text: str) -> Logged:
    if text.startswith("rocblas_"):
        return Logged([call_of(traces.rocblas_fields(text), "tensile")], layer=Layer.TRACE)
    return Logged([call_of(traces.hipblaslt_fields(text), "tensilelite")], layer=Layer.TRACE)


def _read_record(text: str) -> Logged:
    fields = {plain_name(name): value for name, value in _FIELD.findall(text)}
    if not is_gemm(function_of(fields)):
        return Logged([])
    if "}" not in text:
        raise Unreadable(CUT_OFF)
    library: Dialect = "tensilelite" if fields.get("function") == "matmul" else "tensile"
    call = call_of(_with_defaults(fields, library), library)
    layer = Layer.PROFILE_WITH_KERNELS if "kernelname" in fields else Layer.PROFILE
    return Logged([call], count_of(fields), _ran(fields, library), layer=layer if "callcount" in fields else None)


def _read_command(text: str) -> Logged:
    library: Dialect = "tensile" if text.startswith("rocblas") else "tensilelite"
    command = _END_OF_COMMAND.split(text, maxsplit=1)[0].replace("\\", " ").rstrip(" \t\n,.")
    pairs = [(plain_name(name), value) for name, value in _OPTION.findall(command)]
    fields = {name: value or ("1" if name in _IS_SWITCH else "") for name, value in pairs}
    if not is_gemm(function_of(fields)) or fields.keys() & {"yaml", "data", "help", "h", "version"}:
        return Logged([])
    if any(fields.get(name) == "" for name in _NEEDS_VALUE) or fields.get("activationtype") in _CUT_ACTIVATIONS:
        raise Unreadable(CUT_OFF)
    options = tuple(name for name, _ in pairs)
    ending = _ending(options, fields, library)
    if ending == LineEnding.EARLY and ("..." in text or "\u2026" in text):
        raise Unreadable("is shortened, as in a PowerShell table. Write the whole lines, as Export-Csv does.")
    if ending == LineEnding.WHOLE and _NUMBER_AT_END.search(command):
        raise Unreadable("has a number after a comma. If that is a count, give the file the header command,count.")
    members = _members(pairs) if is_on(fields, "groupedgemm") else [{}]
    fields = _with_defaults(fields, library)
    calls = [call_of(fields | member, library) for member in members]
    return Logged(calls, 1, _ran(fields, library), ending, options, Layer.BENCH)


def _with_defaults(fields: dict[str, str], library: Dialect) -> dict[str, str]:
    """The types that each bench program takes where none is named."""
    names_no_input = "atype" not in fields
    if library == "tensilelite":
        return {"computetype": "f32_r"} | ({"precision": "f16_r"} if names_no_input else {}) | fields
    precision = first_of(fields, "r", "precision") or ("f32_r" if names_no_input else "")
    is_typed_by_name = function_of(fields).removeprefix("rocblas_")[1:].startswith("gemm")
    return fields if is_typed_by_name else {"precision": precision, "computetype": precision} | fields


def _members(pairs: list[tuple[str, str]]) -> list[dict[str, str]]:
    """A grouped call repeats its sizes. An option that is given fewer times keeps its last value."""
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        if name in _MEMBER_OPTIONS:
            values.setdefault(name, []).append(value)
    count = max(map(len, values.values()), default=1)
    return [{name: own[min(at, len(own) - 1)] for name, own in values.items()} for at in range(count)]


def _ending(options: tuple[str, ...], fields: Fields, library: Dialect) -> LineEnding:
    function = function_of(fields)
    last = "computetype" if library == "tensilelite" or "_ex" in function else "ldc"
    if last in fields and ("batched" not in function or first_of(fields, "batchcount", "batch")):
        is_logged = any(list(options[: len(start)]) == start for start in _LOGGED_STARTS)
        return LineEnding.WHOLE if is_logged else LineEnding.TYPED
    whole = options[:-1]  # the last may have lost its end
    is_logged = any(all(own == usual for own, usual in zip(whole, start, strict=False)) for start in _LOGGED_STARTS)
    if is_logged and library == "tensilelite" and "stridea" in fields:
        raise Unreadable(CUT_OFF)
    return LineEnding.EARLY if is_logged else LineEnding.TYPED


def _ran(fields: Fields, library: Dialect) -> Ran | None:
    """rocBLAS logs the index that the caller asked for, which is not what ran."""
    index = whole_number(fields.get("solutionindex", ""))
    if library == "tensile" or index is None or fields.get("algomethod") in ("all", "heuristic"):
        return None
    return Ran(index, fields.get("solutionname", ""))
