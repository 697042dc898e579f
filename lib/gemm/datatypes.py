"""Data types: the codes that each generation of Tensile gives them, and the ways in which users spell them."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

# Tensile builds rocBLAS, and its fork TensileLite builds hipBLASLt.
Dialect = Literal["tensile", "tensilelite"]
_FNUZ_SUFFIX = "_fnuz"
FLOAT, HALF, INT32, BFLOAT16, INT8 = 0, 4, 6, 7, 8
FNUZ_CODES, OCP_CODES = range(11, 15), range(15, 19)  # in TensileLite
# The codes of the mixed fp8 types, each with the codes of its A and its B.
MIXED_INPUTS: dict[Dialect, dict[int, tuple[int, int]]] = {
    "tensile": {12: (10, 11), 13: (11, 10)},
    "tensilelite": {13: (11, 12), 14: (12, 11), 17: (15, 16), 18: (16, 15)},
}
REDUCED_FLOAT = "XFloat32"  # no type that a matrix has, but a way to multiply floats
_EVERYDAY_NAMES = {
    "Float": "f32 fp32 float32 single",
    "Double": "f64 fp64 float64",
    "ComplexFloat": "c32 complex64 c10::complex<float>",
    "ComplexDouble": "c64 complex128 c10::complex<double>",
    "Half": "f16 fp16 float16",
    "BFloat16": "bf16",
    "Int8": "i8",
    "Int32": "i32 i32_r",
    REDUCED_FLOAT: "xf32 xf32_r tf32",
    "Float8": "f8 fp8 e4m3 float8_e4m3fn",
    "BFloat8": "bf8 e5m2 float8_e5m2",
    "Float8_fnuz": "f8_fnuz f8_fnuz_r fp8_fnuz float8_e4m3fnuz",
    "BFloat8_fnuz": "bf8_fnuz bf8_fnuz_r float8_e5m2fnuz",
}
_ONE_TYPE_THROUGHOUT = re.compile(r"([hsdcz])(?:b|gemm)")  # as in hgemm, and in the names of logic files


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


def halves_of(code: int, dialect: Dialect) -> tuple[int, int]:
    """The types of A and B that an input type stands for."""
    return MIXED_INPUTS[dialect].get(code, (code, code))


def without_fnuz(name: str) -> str:
    """A type's name in a .dat as it was before the OCP types came."""
    return name.removesuffix(_FNUZ_SUFFIX)


def half_names(name: str) -> tuple[str, str]:
    """The types of A and B that a name in a .dat stands for. The name has no FNUZ suffix."""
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


_BY_NAME = {known.name: known for known in TENSILELITE}
_SINGLE_TYPES = [known for known in TENSILELITE if len(set(half_names(without_fnuz(known.name)))) == 1]
_BY_LETTER = {known.letter.lower(): known.name for known in _SINGLE_TYPES}
_BY_WORD = {word.lower(): known.name for known in _SINGLE_TYPES for word in (known.name, *known.bench_names)}


_BY_WORD |= {word: name for name, words in _EVERYDAY_NAMES.items() for word in words.split()}
_LETTER = re.compile("|".join(sorted(_BY_LETTER, key=len, reverse=True)))


class Types(NamedTuple):
    """The types of a call, by their names in a library. None leaves a type open."""

    a: str
    b: str
    output: str | None = None
    compute: str | None = None

    @classmethod
    def of_problem(cls, fields: Mapping[str, Any], accumulates_wider: object, math: object) -> "Types":
        """The types that a library's matrices, its `HighPrecisionAccumulate` and its `F32XdlMathOp` give."""
        a, b, output = fields["aType"], fields["bType"], fields["dType"]
        compute = "Int32" if a.startswith("Int") else "Float" if accumulates_wider else output
        if math == REDUCED_FLOAT:
            a = b = REDUCED_FLOAT
        return cls(a, b, output, compute)

    def fits(self, wanted: "Types") -> bool:
        """Releases differ in which of the two kinds of fp8 they call FNUZ, and a GPU has only one of them."""
        return all(
            asked is None or without_fnuz(asked) == without_fnuz(own or "")
            for own, asked in zip(self, wanted, strict=True)
        )

    def __str__(self) -> str:
        """The letters that the names of kernels have, such as HHS."""
        inputs = [self.a] if self.a == self.b else [self.a, self.b]
        return letters_of(*inputs, *filter(None, (self.output, self.compute)))


def letters_of(*names: str) -> str:
    return "".join(_BY_NAME[name].letter if name in _BY_NAME else name for name in names)


def bytes_of(name: str) -> float:
    return _BY_NAME[name].bytes


def usual_compute_inputs(a: str, b: str) -> list[tuple[str, str]]:
    """What A and B are multiplied as, unless a call says. Follows hipBLASLt's `roc2TensileComputeInputType`."""
    a, b = without_fnuz(a), without_fnuz(b)
    narrower = min(a, b, key=bytes_of)
    return [(a, b), (narrower, narrower)]


def type_named(word: str) -> str | None:
    """The name in a library of one type, in any spelling, PyTorch's among them."""
    return _BY_WORD.get(word.lower().removeprefix("torch."))


def type_names(text: str) -> list[str]:
    """The types in a text such as HHS or f16_r,f32_r. Raises `ValueError` for a word that is none."""
    names = []
    for word in re.findall(r"[^\s,;/]+", text.lower()):
        letters = re.sub(r"_bh?$", "", word)  # as in HHS_BH
        if word in _BY_WORD:
            names.append(_BY_WORD[word])
        elif found := _ONE_TYPE_THROUGHOUT.fullmatch(letters):
            names += [_BY_LETTER[found[1]]] * 3
        elif letters and not _LETTER.sub("", letters):
            names += [_BY_LETTER[letter] for letter in _LETTER.findall(letters)]
        else:
            raise ValueError(f"{word!r} is no type; write one such as f16, bf16_r or f32, or letters such as HHS")
    return names


def parse_types(text: str) -> Types:
    """The input, and optionally the output and the compute type. With four or five types, A and B come apart."""
    match type_names(text):
        case [given]:
            return Types(given, given)
        case [given, output]:
            return Types(given, given, output)
        case [given, output, compute]:
            return Types(given, given, output, compute)
        case [a, b, output, compute]:
            return Types(a, b, output, compute)
        case [a, b, c, d, compute] if c == d:
            return Types(a, b, d, compute)
    raise ValueError(f"{text!r} is not understood; give the input, output and compute types, such as HHS")
