"""A file's solutions as kernels: when two are one, and what each needs of a call."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from itertools import filterfalse, islice, product
from typing import Any, NamedTuple

from tunemerge.gemm.datatypes import Dialect
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.edit import edit_solution
from tunemerge.logic.model import Header, Logic, Solution
from tunemerge.logic.text.batches import recall
from tunemerge.util.frozen import EMPTY, FrozenMap

# The keys that tuning stores in a solution, and that upstream's build works out anew from the others.
# `parseLibraryLogicData` in Tensile/LibraryIO.py takes ISA from the header, and has the rest derived again by
# `Solution.assignProblemIndependentDerivedParameters` and `Solution.assignDerivedParameters` in
# Tensile/SolutionStructs.py. A key belongs here only if its stored value can never reach the kernel or its record.
_OF_A_TENSOR = (
    "GuaranteeNoPartial LSC LSP LVC LVP LdsNumElementsAligned LdsOffset LocalWriteUseSgpr MIWaveTile MacroTile "
    "NumLoads NumLoadsPerpendicular SubGroup ThreadTile _DepthU fractionalPerpOverhang ldsNumBytes tailLoopOpt"
).split()
_TENSORS = ("A", "B", "Metadata", "MXSA", "MXSB")
_OF_THE_KERNEL = (
    "ISA EnableMatrixInstruction GlobalWriteVectorWidth LdsBytesNoAmax LdsInitCVgprs LdsNumBytes LdsNumElements "
    "LdsOffsetBias LdsOffsetBiasGSU LdsOffsetBiasNonGSU LocalSplitU LocalSplitUReuseLDS LoopIters LoopUnroll "
    "MIOutputVectorWidth MIRegPerOut MatrixInstB MatrixInstBM MatrixInstBN MatrixInstK MatrixInstM MatrixInstN "
    "NoLdsWriteCode NumElementsPerThread NumGlobalWriteVectorsPerThread NumThreads PackedC0IdxChars "
    "PackedC0IndicesX PackedC1IdxChars PackedC1IndicesX SubGroup0 SubGroup1 ThreadTile0 ThreadTile1 _DepthU "
    "_DepthULds _UseSgprForGRO _VectorStore"
).split()
_COMMON = frozenset(_OF_THE_KERNEL).union(
    (key + tensor for key in _OF_A_TENSOR for tensor in _TENSORS), (f"LdsOffset{tensor}_Blk" for tensor in _TENSORS)
)
DERIVED_KEYS: dict[Dialect, frozenset[str]] = {
    "tensile": _COMMON | {"AssertMinApproxSize", "MIInputPerThread", "_staggerStrideShift"},
    "tensilelite": _COMMON | {"NoTailLoop", "ULSGRODoubleG2L", "WorkspaceCheck"},
}
NAME_KEYS = ("SolutionNameMin", "KernelNameMin", "SolutionName", "BaseName")
# Upstream's build overwrites these from the header or from its own settings.
_BOOKKEEPING = (
    "SolutionIndex SolutionUID ProblemType CUCount DeviceNames CodeObjectVersion Valid Kernel "
    "AssignedDerivedParameters AssignedProblemIndependentDerivedParameters"
).split()
_STAGGER_DETAILS = ("StaggerUStride", "StaggerUMapping", "_staggerStrideShift")
_SCALAR_CONDITIONS = ("AssertAlphaValue", "AssertBetaValue")
_STRIDE_CONDITIONS = {
    "AssertStrideAEqual": "UseInitialStridesAB",
    "AssertStrideBEqual": "UseInitialStridesAB",
    "AssertStrideCEqual": "UseInitialStridesCD",
    "AssertStrideDEqual": "UseInitialStridesCD",
}
_SUPPORT = "InternalSupportParams"
# In the order in which TensileLite's releases added them, with their usual values.
_SUPPORT_FLAGS = dict.fromkeys(
    ("SupportUserGSU", "SupportCustomWGM", "SupportCustomStaggerU", "UseUniversalArgs"), True
)
_SUPPORT_FLAGS["UseSFC"] = False
Identity = frozenset[tuple[str, Any]]
Fingerprint = bytes


@cache
def _default_items(dialect: Dialect) -> Identity:
    return frozenset(solution_defaults(dialect).items())


def _matters(item: tuple[str, Any], dialect: Dialect) -> bool:
    # An Assert key that is 0 or empty asks for nothing, whichever version of upstream knows it.
    asks_nothing = item[0].startswith("Assert") and not item[1]
    return not (item in _default_items(dialect) or item[0] in DERIVED_KEYS[dialect] or asks_nothing)


class _Lines(dict[tuple[str, Any], str]):
    """A parameter with its value -> its spelling, or nothing if it does not matter."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect

    def __missing__(self, item: tuple[str, Any]) -> str:
        self[item] = line = _spell(item) if _matters(item, self._dialect) else ""
        return line


_lines_in = cache(_Lines)


def identity(solution: Solution, dialect: Dialect) -> Identity:
    """The parameters that matter and are not at their default. Two solutions of a file are one if these are equal."""
    return frozenset(filter(_lines_in(dialect).__getitem__, _without_labels(solution).items()))


def fingerprint(solution: Solution, dialect: Dialect) -> Fingerprint:
    """The hash of the `identity`, which is far smaller, and can be cached."""
    return _hash(sorted(filter(None, map(_lines_in(dialect).__getitem__, _without_labels(solution).items()))))


def former_id(solution: Solution, dialect: Dialect) -> str:
    """The id that releases of format 1 hold, which derived keys are part of. It must stay as it is."""
    return kernel_id(filterfalse(_default_items(dialect).__contains__, _without_labels(solution).items()))


def _without_labels(solution: Solution) -> dict[str, Any]:
    params = dict(solution.params)
    for key in (*NAME_KEYS, *_BOOKKEEPING):
        params.pop(key, None)
    if params.get("StaggerU") == 0:
        for key in _STAGGER_DETAILS:
            params.pop(key, None)
    for key in _SCALAR_CONDITIONS:
        value = _required_scalar(params, key)
        params.pop(key, None)
        if value is not None:
            params[key] = str(value)  # as text, or a required 0 would equal the default, false
    return params


def _required_scalar(params: Mapping[str, Any], key: str) -> Any:
    value = params.get(key, False)
    return None if value is False or value == "Any" else canonical(value)


def canonical(value: Any) -> Any:
    """One spelling for values that compare equal."""
    if isinstance(value, dict):
        return sorted(([canonical(key), canonical(item)] for key, item in value.items()), key=repr)
    if isinstance(value, tuple):
        return list(map(canonical, value))
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return value


@lru_cache(maxsize=50_000)
def _spell(item: tuple[str, Any]) -> str:
    return f"{item[0]}={canonical(item[1])!r}"


def kernel_id(of: Iterable[tuple[str, Any]]) -> str:
    return _id_of(_hash(sorted(map(_spell, of))))


def _hash(lines: list[str]) -> Fingerprint:
    return hashlib.sha256("\n".join(lines).encode()).digest()


def _id_of(of: Fingerprint) -> str:
    """A name that follows a solution through every merge. The k keeps a spreadsheet from taking it for a number."""
    return "k" + of[:6].hex()


def ids_of_other_builds(of: Identity, dialect: Dialect) -> Iterator[str]:
    """The ids that this kernel has where another run or release has written it.

    NoReject only lets a run take a kernel, and InternalSupportParams lays out its arguments. An id cannot be taken
    apart, so each spelling of the two is tried.
    """
    lines = sorted(_spell(item) for item in of if item[0] not in ("NoReject", _SUPPORT))
    supports = _support_lines(dict(of).get(_SUPPORT, EMPTY)) if dialect == "tensilelite" else [()]
    for no_reject, support in product(((), (_spell(("NoReject", True)),)), supports):
        yield _id_of(_hash(sorted([*lines, *no_reject, *support])))


@cache
def _support_lines(own: FrozenMap) -> list[tuple[str, ...]]:
    flags = {key: own.get(key, usual) for key, usual in _SUPPORT_FLAGS.items()}
    early, late = ([dict(islice(flags.items(), count)) for count in counts] for counts in ((1, 2, 3), (4, 5)))
    late.append({key: value for key, value in own.items() if key != "KernArgsVersion"})
    versioned = [each | {"KernArgsVersion": version} for each in late for version in range(4)]
    spellings = {_spell((_SUPPORT, FrozenMap(each))) for each in (*early, *late, *versioned) if each}
    return [(), *((line,) for line in sorted(spellings))]


def parameter_changes(old: "Kernel", new: "Kernel") -> dict[str, tuple[Any, Any]]:
    """Each parameter that matters and differs, with its two values. None stands for absent with no known default.

    The values are the solutions' own, since an identity drops those that have no effect in its kernel.
    """
    defaults = solution_defaults(new.header.dialect)
    keys = {key for key, _ in old.identity ^ new.identity}
    if "StaggerU" in keys:
        keys.update(key for key in _STAGGER_DETAILS if not key.startswith("_"))
    values = {key: [each.solution.params.get(key, defaults.get(key)) for each in (old, new)] for key in sorted(keys)}
    # A required scalar of 0 differs from false, which requires nothing.
    return {key: (was, now) for key, (was, now) in values.items() if was != now or key in _SCALAR_CONDITIONS}


class Needs(NamedTuple):
    """What a kernel asks of a call besides its size."""

    matrix_instructions: bool
    conditions: frozenset[tuple[Any, ...]]

    def covers(self, other: "Needs") -> bool:
        """Whether this kernel serves every call that the other does."""
        return self.matrix_instructions == other.matrix_instructions and self.conditions <= other.conditions


def uses_matrix_instructions(solution: Solution) -> bool:
    return bool(solution.params.get("EnableMatrixInstruction") or solution.params.get("MatrixInstruction"))


def needs(solution: Solution, header: Header) -> Needs:
    params = solution.params
    scalars = [(key, _required_scalar(params, key)) for key in _SCALAR_CONDITIONS]
    conditions: set[tuple[Any, ...]] = {(key, str(value)) for key, value in scalars if value is not None}
    if params.get("AssertCEqualsD"):
        conditions.add(("AssertCEqualsD",))
    for key, initial_strides in _STRIDE_CONDITIONS.items():
        strides = params.get(key)
        for dimension, stride in strides.items() if isinstance(strides, dict) else ():
            # Without initial strides every kernel needs a first stride of 1, whether it says so or not.
            if stride != -1 and (dimension != 0 or header.problem.get(initial_strides)):
                conditions.add((key, dimension, stride))
    # Only Tensile has a predicate by which a call can ask for, or rule out, matrix instructions.
    return Needs(header.dialect == "tensile" and uses_matrix_instructions(solution), frozenset(conditions))


class Kernel:
    """A solution, with the facts by which it is compared. Each is worked out once."""

    record: bytes | None = None  # packed, where it is known only from an installed library

    def __init__(self, solution: Solution, header: Header) -> None:
        self.solution = solution
        self.header = header

    @cached_property
    def identity(self) -> Identity:
        return identity(self.solution, self.header.dialect)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """Equal for kernels that are one. Compare these, and take `identity` only to look into it."""
        dialect = self.header.dialect
        return recall(self.solution, f"fingerprint in {dialect}", bytes, lambda each: fingerprint(each, dialect))

    @cached_property
    def id(self) -> str:
        return _id_of(self.fingerprint)

    @cached_property
    def former_id(self) -> str:
        dialect = self.header.dialect
        return recall(self.solution, f"former id in {dialect}", str, lambda each: former_id(each, dialect))

    @property
    def ids(self) -> tuple[str, str]:
        """Each id that a user may give for this kernel. Look ids up here, and write only `id`."""
        return self.id, self.former_id

    @cached_property
    def needs(self) -> Needs:
        return needs(self.solution, self.header)

    @cached_property
    def spelling(self) -> tuple[str, str]:
        """What tells two copies of one kernel apart, wherever they stand in their files."""
        solution = edit_solution(self.solution, {"SolutionIndex": 0})
        return solution.name, solution.text or repr(sorted(solution.params.items()))

    def is_same(self, other: "Kernel") -> bool:
        return self is other or self.fingerprint == other.fingerprint

    @property
    def tile(self) -> str:
        sizes = [self.solution.params.get(key) for key in ("MacroTile0", "MacroTile1", "DepthU")]
        return "x".join(map(str, sizes)) if all(sizes) else ""


def kernels_of(logic: Logic) -> list[Kernel]:
    return [Kernel(solution, logic.header) for solution in logic.solutions]


def first_positions(kernels: Sequence[Kernel]) -> dict[Fingerprint, int]:
    return {kernels[position].fingerprint: position for position in reversed(range(len(kernels)))}
