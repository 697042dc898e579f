"""A call from named values: the options of a command, the keys of a record or the cells of a row.

Names are as `plain_name` leaves them, so `--a_type`, `a_type:` and a column `A type` are all `atype`.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import chain

from tunemerge.formats.cells import SIZE_COLUMNS, Unreadable, figure, size_of, whole_number
from tunemerge.gemm.datatypes import REDUCED_FLOAT, Dialect, Types, parse_types, type_named, without_fnuz
from tunemerge.gemm.workload import ATOMICS_MODES, Epilogue, Operands, WorkloadCall

Fields = Mapping[str, str]

_ROCBLAS_GEMM = re.compile(r"(?:rocblas_)?([hsdcz])?gemm(_batched|_strided_batched)?(_ex3?|_ext2)?(?:_64)?")
_NEWER_TYPE = re.compile(r"[a-z]+\d\w*_[rc]|torch\.\w+|float\d_\w+", re.IGNORECASE)
_CONVERTING_COMPUTE_TYPE = re.compile(r"f32_(?:fast_)?(b?f16|b?f8)_?(b?f8)?(?:_fnuz|_ocp|_)?(?:_?r|_f32)?")
_OFF = ("", "0", "0.0", "false", "no", "none")
_SCALES = {"1": "Scalar", "s": "Scalar", "true": "Scalar", "2": "Vector", "v": "Vector"}
# `rocblas_gemm_flags`, by the names that a profile has for them.
FLAG_BITS = {"use_cu_efficiency": 2, "fp16_alt_impl": 4, "fp16_alt_impl_round": 16, "stochastic_rounding": 32}
_XF32_MATH_MODE = "1"
_EPILOGUE_FIELDS = ("biasvector", "bias", "activationtype", "activation", "scalea")
_LAYOUT = ("lda", "ldb", "ldc", "ldd", "stridea", "strideb", "stridec", "strided")
_OF_ONE_CALL = frozenset(
    chain(*SIZE_COLUMNS.values(), _LAYOUT, ["solutionindex", "callcount", "calls", "count", "seconds"])
)
_AITER_COLUMNS = frozenset({"scaleab", "bpreshuffle", "libtype", "solidx", "kernelid", "qdtypew"})


def first_of(fields: Fields, *names: str) -> str:
    for name in names:
        if value := fields.get(name):
            return value
    return ""


def is_on(fields: Fields, *names: str) -> bool:
    return first_of(fields, *names).lower() not in _OFF


def function_of(fields: Fields) -> str:
    return first_of(fields, "f", "function", "rocblasfunction")


def is_gemm(function: str) -> bool:
    return function in ("", "matmul") or bool(_ROCBLAS_GEMM.fullmatch(function))


def is_aiter(names: frozenset[str]) -> bool:
    return bool(names & _AITER_COLUMNS) or {"bias", "dtype", "outdtype"} <= names


def count_of(fields: Fields) -> int:
    cell = first_of(fields, "callcount", "calls", "count") or "1"
    count = whole_number(cell)
    if count is None:
        raise Unreadable(f"has {cell[:40]!r} for the count of calls. Write a whole number in plain digits.")
    return count


def call_of(fields: Fields, library: Dialect | None) -> WorkloadCall:
    """With a `library`, the fields are a tool's, in which what is not named is off."""
    cells = [first_of(fields, *names) for names in SIZE_COLUMNS.values()]
    if fields.keys().isdisjoint(SIZE_COLUMNS["batch"]):
        cells[2] = "1"
    kind = _kind(tuple(pair for pair in fields.items() if pair[0] not in _OF_ONE_CALL), library)
    if fields.get("algo") == "1" and is_on(fields, "solutionindex"):
        kind = kind._replace(unusual="a solution that the caller names")
    return WorkloadCall(size_of(cells), *kind[1:-1], _with_numbers(kind.operands, fields))


@lru_cache(maxsize=256)
def _kind(pairs: tuple[tuple[str, str], ...], library: Dialect | None) -> WorkloadCall:
    """What many calls of a log share."""
    fields = dict(pairs)
    function = _ROCBLAS_GEMM.fullmatch(function_of(fields)) if library == "tensile" else None
    types, compute_inputs = _types(fields, function[1] if function else None)
    has_epilogue = library or any(name in fields for name in _EPILOGUE_FIELDS)
    alpha, beta = (figure(fields.get(name, "")) for name in ("alpha", "beta"))
    is_in_place = bool(function and not function[3]) or "cequald" in fields
    return WorkloadCall(
        size=(),
        transposes=_transposes(fields, "N" if library else ""),
        types=types,
        compute_inputs=compute_inputs,
        epilogue=_epilogue(fields, types) if has_epilogue else None,
        library=library,
        is_strided=not (function and function[2] == "_batched") if library else None,
        is_grouped=is_on(fields, "groupedgemm"),
        swizzled="A" * is_on(fields, "swizzlea") + "B" * is_on(fields, "swizzleb"),
        flags=_flags(fields) if library == "tensile" else (),
        unusual=_unusual(fields),
        operands=Operands(alpha=alpha, beta=beta, is_in_place=is_in_place),
    )


def aiter_call(fields: Fields) -> WorkloadCall:
    """AITER has PyTorch's sizes, for the input times the transposed weight. In BLAS the weight is A."""
    as_blas = {
        "m": fields.get("n", ""),
        "n": fields.get("m", ""),
        "k": fields.get("k", ""),
        "batch": first_of(fields, "b", "batch") or "1",
        "transposes": "TN",
        "atype": first_of(fields, "dtype", "qdtypew"),
        "dtype": first_of(fields, "outdtype", "dtype"),
        "biasvector": fields.get("bias", ""),
        "scalea": "1" if is_on(fields, "scaleab") else "0",
        "swizzlea": fields.get("bpreshuffle", ""),
    }
    return with_torch_compute_type(call_of(as_blas, None))._replace(is_strided=True)


def with_torch_compute_type(call: WorkloadCall) -> WorkloadCall:
    """PyTorch sums in 32 bits or more."""
    if not call.types or not call.types.output:
        return call
    given = call.types.a
    is_wide = given == "Double" or given.startswith("Complex")
    compute = given if is_wide else "Int32" if given.startswith("Int") else "Float"
    return call._replace(types=call.types._replace(compute=compute))


def _transposes(fields: Fields, default: str) -> str | None:
    sides = [first_of(fields, f"trans{side}", f"transpose{side}").upper() for side in "ab"]
    as_letter = {"TRUE": "T", "1": "T", "FALSE": "N", "0": "N"}
    letters = "".join(as_letter.get(side, side) or default for side in sides)
    letters = first_of(fields, "transposes", "transpose", "trans").upper() or letters
    if letters and not re.fullmatch("[NTC]{2}", letters):
        raise Unreadable(f"has {letters[:40]!r} for the transposes. Write N, T or C for each of A and B.")
    return letters or None


@lru_cache(maxsize=256)
def _type(word: str) -> str | None:
    """A type that is newer than we are keeps its spelling, and so is the type of no problem."""
    if not word:
        return None
    name = type_named(word) or (word if _NEWER_TYPE.fullmatch(word) else None)
    if name is None:
        raise Unreadable(f"has {word[:40]!r} for a type. Write one such as f16_r, bf16 or f32.")
    return name


def _types(fields: Fields, letter: str | None) -> tuple[Types | None, tuple[str, str] | None]:
    """The types, and what A and B are turned into."""
    throughout = _type(letter or first_of(fields, "r", "precision"))
    a = _type(first_of(fields, "atype", "inputtype")) or throughout
    if a is None:
        return _types_in_one_cell(first_of(fields, "types", "dtype", "datatype")), None
    b = _type(first_of(fields, "btype")) or throughout or a
    output = _type(first_of(fields, "dtype", "ctype", "outputtype")) or throughout
    word = first_of(fields, "compositecomputetype", "computetype").lower().removeprefix("c_")
    inputs = [_type(first_of(fields, f"computeinputtype{side}")) for side in "ab"]
    if converting := _CONVERTING_COMPUTE_TYPE.fullmatch(word):
        word, inputs = "f32", [_type(converting[1]), _type(converting[2] or converting[1])]
    compute = _type(word or letter or "")
    if compute == REDUCED_FLOAT or (a == "Float" and fields.get("mathmode") == _XF32_MATH_MODE):
        return Types(REDUCED_FLOAT, REDUCED_FLOAT, output, "Float"), None
    first, second = inputs
    return Types(a, b, output, compute), (without_fnuz(first), without_fnuz(second)) if first and second else None


def _types_in_one_cell(cell: str) -> Types | None:
    try:
        return parse_types(cell) if cell else None
    except ValueError:
        name = _type(cell)
        return Types(name, name) if name else None


def _epilogue(fields: Fields, types: Types | None) -> Epilogue:
    is_gradient = is_on(fields, "gradient")
    bias = None
    if is_on(fields, "biasvector", "bias"):
        bias = _bias_type(first_of(fields, "biastype"), types)
    source = first_of(fields, "biassource").upper() or "D"
    if source not in ("A", "B", "D"):
        raise Unreadable(f"has {source[:40]!r} for the source of the bias. Write a, b or d.")
    activation = None
    if is_on(fields, "activationtype", "activation"):
        word = first_of(fields, "activationtype", "activation").lower().replace("swish", "silu")
        activation = (f"d{word}" if is_gradient and word in ("gelu", "relu") else word).capitalize()
    return Epilogue(
        bias=bias,
        bias_gradient=source if bias and is_gradient else None,
        activation=activation,
        aux=is_on(fields, "usee"),
        scale_ab=_SCALES.get(fields.get("scalea", "").lower()) or _SCALES.get(fields.get("scaleb", "").lower(), ""),
        scale_cd=is_on(fields, "scalec") or is_on(fields, "scaled"),
        scale_alpha_vector=is_on(fields, "scalealphavector"),
        amax=is_on(fields, "amaxd"),
    )


def _bias_type(word: str, types: Types | None) -> str:
    """Unless it is named, a bias has the type of the output, or 16 bits beside an output of 8."""
    if name := type_named(word):
        return name
    output = (types.output or types.a) if types else "Float"
    return {"Int8": "Int32", REDUCED_FLOAT: "Float"}.get(output, "Half" if "Float8" in output else output)


def _flags(fields: Fields) -> tuple[str, ...]:
    stated = fields.get("flags", "")
    bits = whole_number(stated) or 0
    flags = [name for name, bit in FLAG_BITS.items() if bits & bit or name == stated]
    flags += (mode for mode in ATOMICS_MODES if mode.replace("_", "") in fields or fields.get("atomicsmode") == mode)
    return tuple(flags)


def _unusual(fields: Fields) -> str:
    if "rowstridea" in fields:
        return "strides between the rows of a matrix"
    if fields.get("flags") == "invalid":  # as a trace or a profile prints any two flags
        return "several flags, which only ROCBLAS_LAYER=2 names"
    if any(is_on(fields, name) and fields[name].lower() not in _SCALES for name in ("scalea", "scaleb")):
        return "scales for blocks"
    return "a batch of pointers in hipBLASLt" if is_on(fields, "batchmode") else ""


def _with_numbers(operands: Operands, fields: Fields) -> Operands:
    if fields.keys().isdisjoint(_LAYOUT):
        return operands
    numbers = tuple(whole_number(fields[name]) if name in fields else None for name in _LAYOUT)
    return Operands(numbers[:4], numbers[4:], *operands[2:])
