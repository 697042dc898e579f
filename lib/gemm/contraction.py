"""The facts about a problem type that records and names are made of."""

from collections.abc import Mapping, Sequence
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
        self.mixed_inputs = MIXED_INPUTS[dialect]
        stored = [settings.get(key, settings["DataType"]) for key in ("DataTypeA", "DataTypeB")]
        a, b = next((self.mixed_inputs[code] for code in stored if code in self.mixed_inputs), stored)
        self.codes = {"A": a, "B": b} | {role: settings[key] for role, key in _ROLES.items()}
        if settings["OperationType"] == "GEMM":
            batch = [2] if settings["Batched"] else []
            bound = 2 + len(batch)
            indices_a = [bound, 0, *batch] if settings["TransposeA"] else [0, bound, *batch]
            indices_b = [1, bound, *batch] if settings["TransposeB"] else [bound, 1, *batch]
        else:
            bound = settings["NumIndicesC"]
            indices_a, indices_b = list(settings["IndexAssignmentsA"]), list(settings["IndexAssignmentsB"])
        last = max(indices_a + indices_b)
        # Whether a tensor's free index is its contiguous one.
        self.tlu_a = indices_a.index(0) < indices_a.index(last)
        self.tlu_b = indices_b.index(1) < indices_b.index(last)
        self.output_letters = _INDEX_LETTERS[:bound]
        self.operands = f"A{self._letters(indices_a, 'A')}_B{self._letters(indices_b, 'B')}"
        output = self.output_letters
        self.operation = f"Contraction_{_INDEX_LETTERS[bound : last + 1]}_{self.operands}_C{output}_D{output}"
        self.shared: Any = None  # what a target builds once for all the solutions of a file

    def _letters(self, indices: list[int], side: str) -> str:
        mirrored = self.settings[f"MirrorDims{side}"]
        letters = (_INDEX_LETTERS[index].upper() if index in mirrored else _INDEX_LETTERS[index] for index in indices)
        return "".join(letters) + ("C" if self.settings[f"ComplexConjugate{side}"] else "")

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

    @property
    def has_reduced_precision(self) -> bool:
        return self.code("F32XdlMathOp") != FLOAT and self.code("input") == FLOAT

    def suffixes(self, *pairs: tuple[str, str]) -> str:
        """The text of each (setting, text) whose setting is on."""
        return "".join(text for key, text in pairs if self.flag(key))

    @property
    def precision_letters(self) -> str:
        accumulates = self.flag("HighPrecisionAccumulate") and not self.flag("SilentHighPrecisionAccumulate")
        return "B" * self.flag("UseBeta") + "H" * accumulates

    @property
    def stride_letters(self) -> str:
        return self.suffixes(("UseInitialStridesAB", "I"), ("UseInitialStridesCD", "Ic"))

    @property
    def type_suffix(self) -> str:
        return f"_Type_{self.letter('A')}{self.letter('dest')}" + "_HPA" * self.flag("HighPrecisionAccumulate")
