"""Converting one logic file to another member of its family."""

import posixpath
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from tunemerge.families.table import Family, Types
from tunemerge.gemm import datatypes
from tunemerge.gemm.datatypes import BFLOAT16, FNUZ_CODES, HALF, OCP_CODES, halves_of
from tunemerge.gemm.problem import resolve
from tunemerge.logic.edit import edit_solution
from tunemerge.logic.identity import NAME_KEYS
from tunemerge.logic.model import Header, Logic, Solution
from tunemerge.targets.registry import target_for
from tunemerge.util.frozen import FrozenMap

_OTHER_HALF = {HALF: BFLOAT16, BFLOAT16: HALF}
_ROLE_KEYS = ("DataType", "DestDataType", "ComputeDataType")
_NAME_WITH_TYPES = re.compile(r"(Bias|Aux|Grad)([SHB]+)")


class RefusedError(Exception):
    """A conversion that would not be safe. The message is the reason."""


def _letters(header: Header) -> list[str]:
    """The letter of each type code, with the FNUZ and the OCP types spelt alike."""
    numbering = datatypes.TENSILE if header.dialect == "tensile" else datatypes.TENSILELITE
    return [known.letter.removesuffix("N") for known in numbering]


def types_of(header: Header) -> Types | None:
    """None where A or B is stored in another type than it is multiplied in."""
    problem, letters = resolve(header.problem, header.dialect), _letters(header)
    codes = [problem[key] for key in _ROLE_KEYS]
    if max(codes) >= len(letters):
        return None
    if header.dialect == "tensilelite":
        halves = halves_of(codes[0], header.dialect)
        for side, half in zip("AB", halves, strict=True):
            if not {problem[f"DataType{side}"], problem.get(f"MacDataType{side}", half)} <= {half, codes[0]}:
                return None
    return Types(*(letters[code] for code in codes))


class Conversion:
    """The edits that turn a file with this header into the member `to`."""

    def __init__(self, header: Header, to: Types) -> None:
        self.source, self.to = header, to
        problem, letters = resolve(header.problem, header.dialect), _letters(header)
        self._old = [problem[key] for key in _ROLE_KEYS]
        first_fp8 = OCP_CODES.start if header.dialect == "tensilelite" and self._old[0] in OCP_CODES else 0
        self._new = [letters.index(letter, first_fp8 if "8" in letter and letter != "I8" else 0) for letter in to]
        self._swaps_halves = any({old, new} == {HALF, BFLOAT16} for old, new in zip(self._old, self._new, strict=True))
        self._problems: dict[int, FrozenMap] = {}
        self.header = replace(header, problem=self._problem(header.problem))
        old_letters = [letters[code] for code in self._old]
        self._spellings = {"".join(old_letters): str(to)}
        if header.dialect == "tensilelite" and self._old[0] in FNUZ_CODES:
            self._spellings[_with_n(old_letters)] = _with_n(list(to))

    def _problem(self, stored: FrozenMap) -> FrozenMap:
        if id(stored) not in self._problems:
            self._problems[id(stored)] = FrozenMap(stored | self._type_changes(stored))
        return self._problems[id(stored)]

    def _type_changes(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        changes: dict[str, Any] = dict(zip(_ROLE_KEYS, self._new, strict=True))
        if self.source.dialect == "tensile":
            return changes
        full = resolve(stored, "tensilelite")
        data, dest = self._new[:2]
        halves = halves_of(data, "tensilelite")
        stores_halves = "MacDataTypeA" in stored or full["DataTypeA"] != full["DataTypeB"]
        for side, half in zip("AB", halves, strict=True):
            changes |= {f"DataType{side}": half if stores_halves else data, f"MacDataType{side}": half}
        swapped = _OTHER_HALF if self._swaps_halves else {}
        aux = full["DataTypeE"]
        changes["DataTypeE"] = dest if aux == self._old[1] else swapped.get(aux, aux)
        changes["BiasDataTypeList"] = tuple(sorted(swapped.get(code, code) for code in full["BiasDataTypeList"]))
        changes["isMixMode"] = halves[0] != halves[1]
        activation = full["ActivationComputeDataType"]
        if activation == self._old[1] != dest and activation != self._old[2]:
            if full["ActivationType"] != "none":
                raise RefusedError("its activation is computed in the output type, which would change")
            changes["ActivationComputeDataType"] = dest
        return {key: value for key, value in changes.items() if key in stored or key in _ROLE_KEYS}

    def rename(self, name: str) -> str | None:
        """The name with its types replaced, or None if it does not spell them the usual way."""
        problem, tile, rest = name.partition("_MT")
        words = problem.split("_")
        if not any(word in self._spellings for word in words):
            return None
        for at, word in enumerate(words):
            is_bias_list = words[at - 1] == "Bias" and re.fullmatch("[SHB]{2,}|H", word)  # as 2026 writes it
            if word in self._spellings:
                words[at] = self._spellings[word]
            elif self._swaps_halves and (match := _NAME_WITH_TYPES.fullmatch(word)):
                words[at] = match[1] + _swap_halves(match[2])
            elif self._swaps_halves and is_bias_list:
                words[at] = _swap_halves(word)
        return "_".join(words) + tile + rest

    def _problem_name(self) -> str:
        target = target_for(self.header)
        return target.problem_name(target.problem(self.header))

    def path(self, source_path: str) -> str:
        folder, name = posixpath.split(source_path)
        stem, ending = posixpath.splitext(name)
        renamed = self.rename(stem) or f"{stem.partition('_Cijk')[0]}_{self._problem_name()}"
        return posixpath.join(folder, renamed + ending)

    def apply(self, logic: Logic, family: Family) -> Logic:
        header = logic.header
        if not family.holds_on(header.architecture):
            raise RefusedError(f"{header.architecture} has no instructions that both types share")
        if header.fp16_alt or header.problem.get("Fp16AltImpl"):
            raise RefusedError("the alternative fp16 implementation has no counterpart")
        if logic.model is not None:
            raise RefusedError(f"a {header.kind} is trained for one type")
        for position, solution in enumerate(logic.solutions):
            _require_convertible(solution, position, family, header.architecture)
        return replace(logic, header=self.header, solutions=tuple(map(self._solution, logic.solutions)))

    def _solution(self, solution: Solution) -> Solution:
        params = solution.params
        changes: dict[str, Any] = {}
        if isinstance(params.get("ProblemType"), FrozenMap):
            changes["ProblemType"] = self._problem(params["ProblemType"])
        for key in NAME_KEYS:
            if isinstance(name := params.get(key), str) and "_MT" in name:
                changes[key] = self.rename(name) or self._problem_name() + name[name.index("_MT") :]
            elif isinstance(name, str):
                changes[key] = self.rename(name) or name
        if self._old[0] in _OTHER_HALF and self._swaps_halves:
            needs_flag = self._new[0] == BFLOAT16 and self.source.architecture.startswith("gfx9")
            if needs_flag != bool(params.get("MFMA_BF16_1K")):
                changes["MFMA_BF16_1K"] = needs_flag
        return edit_solution(solution, changes)


def _require_convertible(solution: Solution, position: int, family: Family, architecture: str) -> None:
    params = solution.params
    instruction = params.get("MatrixInstruction")
    if params.get("CustomKernelName") or params.get("CustomKernel"):
        raise RefusedError(f"solution {position} is a custom kernel, whose code is for one type")
    if not instruction or not isinstance(instruction, tuple):
        raise RefusedError(f"solution {position} uses no matrix instruction")
    if family.instructions is not None and instruction[:4] not in family.instructions:
        shape = "x".join(map(str, instruction[:4]))
        raise RefusedError(
            f"solution {position} uses the instruction {shape}, which {architecture} lacks for that type"
        )


def _with_n(letters: list[str]) -> str:
    return "".join(letter + "N" * (letter.endswith("8") and letter != "I8") for letter in letters)


def _swap_halves(letters: str) -> str:
    return "".join(sorted(letters.translate(str.maketrans("HB", "BH")), key="SHB".index))
