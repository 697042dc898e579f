"""The types of a GEMM as users spell them: Tensile's letters, the bench programs' names, and the everyday ones."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tunemerge.gemm.datatypes import TENSILELITE, half_names, without_fnuz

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
_BY_NAME = {known.name: known for known in TENSILELITE}
_SINGLE_TYPES = [known for known in TENSILELITE if len(set(half_names(without_fnuz(known.name)))) == 1]
_BY_LETTER = {known.letter.lower(): known.name for known in _SINGLE_TYPES}
_BY_WORD = {word.lower(): known.name for known in _SINGLE_TYPES for word in (known.name, *known.bench_names)}
_BY_WORD |= {word: name for name, words in _EVERYDAY_NAMES.items() for word in words.split()}
_LETTER = re.compile("|".join(sorted(_BY_LETTER, key=len, reverse=True)))
_ONE_TYPE_THROUGHOUT = re.compile(r"([hsdcz])(?:b|gemm)")  # as in hgemm, and in the names of logic files


class Types(NamedTuple):
    """By their names in a library. None leaves a type open."""

    a: str
    b: str
    output: str | None = None
    compute: str | None = None

    @classmethod
    def of_problem(cls, fields: Mapping[str, Any], accumulates_wider: object, math: object) -> "Types":
        """From the types of a library's matrices, its `HighPrecisionAccumulate` and its `F32XdlMathOp`."""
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
        """As in the names of kernels, such as HHS."""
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
