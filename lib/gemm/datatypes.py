"""Data type codes. Each generation of Tensile numbers them differently."""

from typing import Literal, NamedTuple

# Tensile builds rocBLAS, and its fork TensileLite builds hipBLASLt.
Dialect = Literal["tensile", "tensilelite"]


class DataType(NamedTuple):
    letter: str  # in file and kernel names
    name: str  # in a .dat
    bytes: float


_COMMON = (
    DataType("S", "Float", 4),
    DataType("D", "Double", 8),
    DataType("C", "ComplexFloat", 8),
    DataType("Z", "ComplexDouble", 16),
    DataType("H", "Half", 2),
    DataType("4xi8", "Int8x4", 4),
    DataType("I", "Int32", 4),
    DataType("B", "BFloat16", 2),
    DataType("I8", "Int8", 1),
)
_INT64 = DataType("I64", "Int64", 8)
_XFLOAT32 = DataType("X", "XFloat32", 4)
_FP8 = (
    DataType("F8", "Float8", 1),
    DataType("B8", "BFloat8", 1),
    DataType("F8B8", "Float8BFloat8", 1),
    DataType("B8F8", "BFloat8Float8", 1),
)

# A type's code is its position.
TENSILE = (*_COMMON, _XFLOAT32, *_FP8)
TENSILELITE_6_4 = (*_COMMON, _INT64, _XFLOAT32, *_FP8)
TENSILELITE_2026 = (
    *_COMMON,
    _INT64,
    _XFLOAT32,
    *(DataType(f"{fp8.letter}N", f"{fp8.name}_fnuz", 1) for fp8 in _FP8),
    *_FP8,
    DataType("F6", "Float6", 0.75),
    DataType("B6", "BFloat6", 0.75),
    DataType("F4", "Float4", 0.5),
    DataType("E8", "E8", 1),
    DataType("E5M3", "E5M3", 1),
    DataType("I4", "Int4", 0.5),
)
FLOAT, HALF, INT32, BFLOAT16, INT8 = 0, 4, 6, 7, 8


def code_of(value: object, dialect: Dialect) -> int | None:
    """The code for a code, a letter or a name. Only typed files use the last two; fp8 letters are read as in 6.4."""
    if type(value) is int:
        return value if value >= 0 else None
    text = str(value).lower()
    for numbering in (TENSILE,) if dialect == "tensile" else (TENSILELITE_6_4, TENSILELITE_2026):
        for code, known in enumerate(numbering):
            if text in (known.letter.lower(), known.name.lower()):
                return code
    return FLOAT if text == "single" else None
