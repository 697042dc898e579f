"""Data type codes. Each generation of Tensile numbers them differently."""

from typing import Literal, NamedTuple

# Tensile builds rocBLAS, and its fork TensileLite builds hipBLASLt.
Dialect = Literal["tensile", "tensilelite"]


class DataType(NamedTuple):
    letter: str  # in file and kernel names
    name: str  # in a .dat
    bytes: float
    bench_names: tuple[str, ...] = ()  # in the calls of rocblas-bench and hipblaslt-bench


_COMMON = (
    DataType("S", "Float", 4, ("f32_r", "s")),
    DataType("D", "Double", 8, ("f64_r", "d")),
    DataType("C", "ComplexFloat", 8, ("f32_c", "c")),
    DataType("Z", "ComplexDouble", 16, ("f64_c", "z")),
    DataType("H", "Half", 2, ("f16_r", "h")),
    DataType("4xi8", "Int8x4", 4),
    DataType("I", "Int32", 4),
    DataType("B", "BFloat16", 2, ("bf16_r", "b16_r")),
    DataType("I8", "Int8", 1, ("i8_r",)),
)
_INT64 = DataType("I64", "Int64", 8)
_XFLOAT32 = DataType("X", "XFloat32", 4)
_FP8 = (
    DataType("F8", "Float8", 1, ("f8_r", "f8_fnuz_r")),
    DataType("B8", "BFloat8", 1, ("bf8_r", "bf8_fnuz_r")),
    DataType("F8B8", "Float8BFloat8", 1),
    DataType("B8F8", "BFloat8Float8", 1),
)
_FNUZ_SUFFIX = "_fnuz"

# A type's code is its position.
TENSILE = (*_COMMON, _XFLOAT32, *_FP8)
TENSILELITE_WITH_ONE_FP8 = (*_COMMON, _INT64, _XFLOAT32, *_FP8)
# Since the OCP types came, the older ones keep their codes and are called FNUZ.
TENSILELITE = (
    *_COMMON,
    _INT64,
    _XFLOAT32,
    *(DataType(f"{fp8.letter}N", fp8.name + _FNUZ_SUFFIX, 1) for fp8 in _FP8),
    *_FP8,
    DataType("F6", "Float6", 0.75),
    DataType("B6", "BFloat6", 0.75),
    DataType("F4", "Float4", 0.5),
    DataType("E8", "E8", 1),
    DataType("E5M3", "E5M3", 1),
    DataType("I4", "Int4", 0.5),
)
FLOAT, HALF, INT32, BFLOAT16, INT8 = 0, 4, 6, 7, 8
FNUZ_CODES, OCP_CODES = range(11, 15), range(15, 19)  # in TensileLite
# The codes of the mixed fp8 types, each with the codes of its A and its B.
MIXED_INPUTS: dict[Dialect, dict[int, tuple[int, int]]] = {
    "tensile": {12: (10, 11), 13: (11, 10)},
    "tensilelite": {13: (11, 12), 14: (12, 11), 17: (15, 16), 18: (16, 15)},
}


def halves_of(code: int, dialect: Dialect) -> tuple[int, int]:
    """The types of A and B that an input type stands for."""
    return MIXED_INPUTS[dialect].get(code, (code, code))


def without_fnuz(name: str) -> str:
    """A type's name in a .dat as it was before the OCP types came."""
    return name.removesuffix(_FNUZ_SUFFIX)


def half_names(name: str) -> tuple[str, str]:
    """As `halves_of`, for a name in a .dat that has no FNUZ suffix."""
    names = [known.name for known in TENSILE]
    if name not in names:
        return name, name
    a, b = halves_of(names.index(name), "tensile")
    return names[a], names[b]


def code_of(value: object, dialect: Dialect) -> int | None:
    """The code for a code, a letter or a name. Only typed files use the last two, and there F8 is the FNUZ type."""
    if type(value) is int:
        return value if value >= 0 else None
    text = str(value).lower()
    for numbering in (TENSILE,) if dialect == "tensile" else (TENSILELITE_WITH_ONE_FP8, TENSILELITE):
        for code, known in enumerate(numbering):
            if text in (known.letter.lower(), known.name.lower()):
                return code
    return FLOAT if text == "single" else None
