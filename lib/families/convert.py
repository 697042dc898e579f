"""Converting one logic file to another member of its family."""

import posixpath
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from tunemerge.families.table import Family, MemberTypes
from tunemerge.gemm import datatypes
from tunemerge.gemm.datatypes import BFLOAT16, FNUZ_CODES, HALF, OCP_CODES, halves_of
from tunemerge.gemm.problem import resolve
from tunemerge.logic.edit import edit_solution
from tunemerge.logic.kernels import NAME_KEYS
from tunemerge.logic.model import Header, Logic, Solution
from tunemerge.targets.derivation import SHORT_INSTRUCTION
from tunemerge.targets.registry import target_for
from tunemerge.util.frozen import FrozenMap

_OTHER_HALF = {HALF: BFLOAT16, BFLOAT16: HALF}
_ROLE_KEYS = ("DataType", "DestDataType", "ComputeDataType")
_NAME_WITH_TYPES = re.compile(r"(Bias|Aux|Grad)([SHB]+)")
# Newer names give the bias types as a word of their own, after the word Bias.
_BIAS_TYPES_WORD = re.compile("[SHB]{2,}|H")


class RefusedError(Exception):
    """A conversion that would not be safe. The message is the reason."""


class _Codes(NamedTuple):
    """The values of `_ROLE_KEYS`."""

    input: int
    dest: int
    compute: int


def _letters(header: Header) -> list[str]:
    """The letter of each type code, with the FNUZ and the OCP types spelt alike."""
    numbering = datatypes.TENSILE if header.dialect == "tensile" else datatypes.TENSILELITE
    return [known.letter.removesuffix("N") for known in numbering]


def _codes_of(problem: Mapping[str, Any]) -> _Codes:
    return _Codes(*(problem[key] for key in _ROLE_KEYS))


def types_of(header: Header) -> MemberTypes | None:
    """The member that a file is, or None where A or B is stored in another type than it is multiplied in."""
    problem, letters = resolve(header.problem, header.dialect), _letters(header)
    codes = _codes_of(problem)
    if max(codes) >= len(letters):
        return None
    if header.dialect == "tensilelite":
        halves = halves_of(codes.input, header.dialect)
        for side, half in zip("AB", halves, strict=True):
            stored, multiplied = problem[f"DataType{side}"], problem.get(f"MacDataType{side}", half)
            if stored not in (half, codes.input) or multiplied not in (half, codes.input):
                return None
    return MemberTypes(*(letters[code] for code in codes))


class Conversion:
    """The edits that turn a file with this header into the member `to`."""

    def __init__(self, header: Header, to: MemberTypes) -> None:
        self.source, self.to = header, to
        letters = _letters(header)
        self._old = _codes_of(resolve(header.problem, header.dialect))
        is_ocp = header.dialect == "tensilelite" and self._old.input in OCP_CODES
        self._new = _Codes(*(_code_for(letter, letters, is_ocp) for letter in to))
        self._swaps_halves = any({old, new} == {HALF, BFLOAT16} for old, new in zip(self._old, self._new, strict=True))
        self._problems: dict[int, FrozenMap] = {}  # by the id of the old one, which many solutions share
        self.header = replace(header, problem=self._problem(header.problem))
        old_types = MemberTypes(*(letters[code] for code in self._old))
        self._spellings = {str(old_types): str(to)}
        if header.dialect == "tensilelite" and self._old.input in FNUZ_CODES:
            self._spellings[_fnuz_spelling(old_types)] = _fnuz_spelling(to)

    def _problem(self, stored: FrozenMap) -> FrozenMap:
        if id(stored) not in self._problems:
            self._problems[id(stored)] = FrozenMap(stored | self._type_changes(stored))
        return self._problems[id(stored)]

    def _type_changes(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        changes: dict[str, Any] = dict(zip(_ROLE_KEYS, self._new, strict=True))
        if self.source.dialect == "tensile":
            return changes
        full = resolve(stored, "tensilelite")
        data, dest = self._new.input, self._new.dest
        halves = halves_of(data, "tensilelite")
        stores_halves = "MacDataTypeA" in stored or full["DataTypeA"] != full["DataTypeB"]
        for side, half in zip("AB", halves, strict=True):
            changes[f"DataType{side}"] = half if stores_halves else data
            changes[f"MacDataType{side}"] = half
        swapped = _OTHER_HALF if self._swaps_halves else {}
        aux = full["DataTypeE"]
        changes["DataTypeE"] = dest if aux == self._old.dest else swapped.get(aux, aux)
        changes["BiasDataTypeList"] = tuple(sorted(swapped.get(code, code) for code in full["BiasDataTypeList"]))
        changes["isMixMode"] = halves[0] != halves[1]
        activation = full["ActivationComputeDataType"]
        follows_output = activation == self._old.dest and activation != self._old.compute
        if follows_output and dest != self._old.dest:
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
            is_bias_list = words[at - 1] == "Bias" and _BIAS_TYPES_WORD.fullmatch(word)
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

    def _solution_name(self, name: str) -> str:
        if renamed := self.rename(name):
            return renamed
        _, tile, rest = name.partition("_MT")
        return self._problem_name() + tile + rest if tile else name

    def _solution(self, solution: Solution) -> Solution:
        params = solution.params
        changes: dict[str, Any] = {}
        if isinstance(params.get("ProblemType"), FrozenMap):
            changes["ProblemType"] = self._problem(params["ProblemType"])
        for key in NAME_KEYS:
            if isinstance(name := params.get(key), str):
                changes[key] = self._solution_name(name)
        if self._old.input in _OTHER_HALF and self._swaps_halves:
            needs_flag = self._new.input == BFLOAT16 and self.source.architecture.startswith("gfx9")
            if needs_flag != bool(params.get("MFMA_BF16_1K")):
                changes["MFMA_BF16_1K"] = needs_flag
        return edit_solution(solution, changes, remove=("SolutionUID",))  # it names the reference's kernel alone


def _require_convertible(solution: Solution, position: int, family: Family, architecture: str) -> None:
    params = solution.params
    instruction = params.get("MatrixInstruction")
    if params.get("CustomKernelName") or params.get("CustomKernel"):
        raise RefusedError(f"solution {position} is a custom kernel, whose code is for one type")
    if not instruction or not isinstance(instruction, tuple):
        raise RefusedError(f"solution {position} uses no matrix instruction")
    if family.instructions is not None and instruction[:SHORT_INSTRUCTION] not in family.instructions:
        shape = "x".join(map(str, instruction[:SHORT_INSTRUCTION]))
        raise RefusedError(
            f"solution {position} uses the instruction {shape}, which {architecture} lacks for that type"
        )


def _is_fp8(letter: str) -> bool:
    return letter.endswith("8") and letter != "I8"


def _code_for(letter: str, letters: list[str], is_ocp: bool) -> int:
    """The code of a type's letter. `letters` has each fp8 type twice, and the FNUZ ones come first."""
    if is_ocp and _is_fp8(letter):
        return letters.index(letter, OCP_CODES.start)
    return letters.index(letter)


def _fnuz_spelling(types: MemberTypes) -> str:
    return "".join(f"{letter}N" if _is_fp8(letter) else letter for letter in types)


def _swap_halves(letters: str) -> str:
    """Exchanges half and bf16 in a list of types, which a name gives in the order of their codes."""
    swapped = letters.translate(str.maketrans("HB", "BH"))
    return "".join(sorted(swapped, key="SHB".index))
