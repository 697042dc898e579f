"""What a compiled library serves, read from the conditions on the way to each of its tables or parts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tunemerge.gemm.datatypes import Dialect, half_names, without_fnuz
from tunemerge.gemm.type_spellings import REDUCED_FLOAT, Types, letters_of, usual_compute_inputs
from tunemerge.library import nodes
from tunemerge.library.reader import Library, well_formed
from tunemerge.targets.registry import target_of_types, types_by_field
from tunemerge.util.errors import InputError

_OPERANDS = {"A": {"N": "ilk", "T": "lik", "C": "likC"}, "B": {"N": "ljk", "T": "jlk", "C": "jlkC"}}
OPERATIONS = {
    a + b: f"Contraction_l_A{of_a}_B{of_b}_Cijk_Dijk"
    for a, of_a in _OPERANDS["A"].items()
    for b, of_b in _OPERANDS["B"].items()
}
_TRANSPOSES = {operation: transposes for transposes, operation in OPERATIONS.items()}


class Offer(NamedTuple):
    dialect: Dialect
    transposes: str  # such as NT
    types: Types
    compute_inputs: tuple[str, str]  # what A and B are turned into before they are multiplied
    conditions: Mapping[str, Any]  # the value of each, by its tag

    @property
    def architecture(self) -> str | None:
        """None for fallback logic."""
        return self.conditions.get("Processor")

    @property
    def cu_count(self) -> int | None:
        return self.conditions.get("CUCount")

    @property
    def has_usual_compute_inputs(self) -> bool:
        stored = self.conditions["TypesEqual"][:2]
        return self.types.a == REDUCED_FLOAT or self.compute_inputs in usual_compute_inputs(*stored)

    @property
    def type_label(self) -> str:
        if self.has_usual_compute_inputs:
            return str(self.types)
        return f"{self.types} (compute input {letters_of(*dict.fromkeys(self.compute_inputs))})"


def offers_in(root: Library) -> list[Offer]:
    """The GEMMs of a master, or of a library without parts."""
    with well_formed(root.path):
        offers = [offer for route, _ in nodes.walk(root.tree) if (offer := offer_on(route))]
    if not offers:
        raise InputError(f"{root.path}: has no GEMM, or is only a part of a library. Give the library's folder.")
    return offers


def offer_on(route: nodes.Route) -> Offer | None:
    """None unless the route is that of a GEMM."""
    conditions: dict[str, Any] = {each["type"]: each.get("value") for each in nodes.conditions_on(route)}
    transposes = [_TRANSPOSES[turn] for turn in route if isinstance(turn, str) and turn in _TRANSPOSES]
    target = target_of_types(conditions.get("TypesEqual", ()))
    if not (transposes and target):
        return None
    fields = types_by_field(conditions["TypesEqual"])
    return Offer(target.dialect, transposes[0], _types(fields, conditions), _compute_inputs(fields), conditions)


def _types(fields: Mapping[str, str], conditions: Mapping[str, Any]) -> Types:
    """No condition gives the compute type. One says whether it is wider than the input."""
    types = Types.of_problem(fields, conditions.get("HighPrecisionAccumulate"), conditions.get("F32XdlMathOp"))
    if types.a.startswith("Int"):
        return types._replace(compute=conditions.get("ActivationComputeType", types.compute))
    return types


def _compute_inputs(fields: Mapping[str, str]) -> tuple[str, str]:
    if "computeInputType" in fields:
        return half_names(without_fnuz(fields["computeInputType"]))
    a, b = (without_fnuz(fields.get(f"computeInputType{side}", fields[f"{side.lower()}Type"])) for side in "AB")
    return a, b
