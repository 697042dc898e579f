"""The facts about a problem type that records and names are made of."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from tunemerge.gemm.datatypes import FLOAT, MIXED_INPUTS, DataType, Dialect
from tunemerge.gemm.problem import resolve

_INDEX_LETTERS = "ijklmnopqrstuvwxyz"
_ROLES = {"input": "DataType", "dest": "DestDataType", "compute": "ComputeDataType"}


class Problem:
    """A resolved problem type. Types are asked for by key, or by role: A, B, input, dest, compute."""

    def __init__(self, stated: Mapping[str, Any], dialect: Dialect, types: Sequence[DataType]) -> None:
        self.types = types
        self.settings = settings = resolve(stated, dialect)
        type_a, type_b = _operand_types(settings, dialect)
        self.codes = {"A": type_a, "B": type_b} | {role: settings[key] for role, key in _ROLES.items()}

        indices_a, indices_b, output_count = _indices(settings)
        last_summed = max(indices_a + indices_b)
        # Upstream's TLUA and TLUB say whether a tensor's free index is its contiguous one.
        self.tlu_a = indices_a.index(0) < indices_a.index(last_summed)
        self.tlu_b = indices_b.index(1) < indices_b.index(last_summed)

        self.output_letters = output = _INDEX_LETTERS[:output_count]
        summed = _INDEX_LETTERS[output_count : last_summed + 1]
        self.operands = f"A{self._letters(indices_a, 'A')}_B{self._letters(indices_b, 'B')}"
        self.operation = f"Contraction_{summed}_{self.operands}_C{output}_D{output}"
        # A target keeps here the record, of a type of its own, that it builds once for all the solutions of a file.
        self.shared: object = None

    def _letters(self, indices: list[int], side: str) -> str:
        mirrored = self.settings[f"MirrorDims{side}"]
        letters = ""
        for index in indices:
            letter = _INDEX_LETTERS[index]
            letters += letter.upper() if index in mirrored else letter
        return letters + self.suffixes((f"ComplexConjugate{side}", "C"))

    def __getitem__(self, key: str) -> Any:
        return self.settings[key]

    def flag(self, key: str) -> bool:
        return bool(self.settings.get(key))

    def code(self, which: str) -> int:
        return int(self.codes[which] if which in self.codes else self.settings[which])

    def letter(self, which: str) -> str:
        return self.types[self.code(which)].letter

    def type_name(self, which: str) -> str:
        return self.types[self.code(which)].name

    def bytes(self, which: str) -> float:
        return self.types[self.code(which)].bytes

    # Every solution asks for the next three, so they are cached.

    @cached_property
    def input_bytes(self) -> float:
        return self.bytes("input")

    @cached_property
    def compute_bytes(self) -> float:
        return self.bytes("compute")

    @cached_property
    def has_packed_int8(self) -> bool:
        return self.type_name("A") == "Int8x4"

    @property
    def has_reduced_precision(self) -> bool:
        return self.code("F32XdlMathOp") != FLOAT and self.code("input") == FLOAT

    def suffixes(self, *pairs: tuple[str, str]) -> str:
        """The text of each (setting, text) whose setting is on."""
        return "".join(text for key, text in pairs if self.flag(key))

    @property
    def precision_letters(self) -> str:
        letters = self.suffixes(("UseBeta", "B"))
        if self.flag("HighPrecisionAccumulate") and not self.flag("SilentHighPrecisionAccumulate"):
            letters += "H"
        return letters

    @property
    def stride_letters(self) -> str:
        return self.suffixes(("UseInitialStridesAB", "I"), ("UseInitialStridesCD", "Ic"))

    @property
    def type_suffix(self) -> str:
        accumulation = self.suffixes(("HighPrecisionAccumulate", "_HPA"))
        return f"_Type_{self.letter('A')}{self.letter('dest')}{accumulation}"


def _operand_types(settings: Mapping[str, Any], dialect: Dialect) -> tuple[int, int]:
    """The types that A and B are stored in. A mixed fp8 type on either side stands for both."""
    type_a = settings.get("DataTypeA", settings["DataType"])
    type_b = settings.get("DataTypeB", settings["DataType"])
    for code in (type_a, type_b):
        if code in MIXED_INPUTS[dialect]:
            return MIXED_INPUTS[dialect][code]
    return type_a, type_b


def _indices(settings: Mapping[str, Any]) -> tuple[list[int], list[int], int]:
    """The indices of A and of B, and how many the output has. The output's are numbered first, then the summed ones."""
    if settings["OperationType"] != "GEMM":
        output_count = settings["NumIndicesC"]
        return list(settings["IndexAssignmentsA"]), list(settings["IndexAssignmentsB"]), output_count
    row, column = 0, 1
    batch = [2] if settings["Batched"] else []
    summed = output_count = 2 + len(batch)
    indices_a = [summed, row] if settings["TransposeA"] else [row, summed]
    indices_b = [column, summed] if settings["TransposeB"] else [summed, column]
    return indices_a + batch, indices_b + batch, output_count
