"""The sizes in Tensile's own files, as calls: those that logic has rows for, and those that a config would tune."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from tunemerge.formats.cells import Unreadable, size_of
from tunemerge.gemm.datatypes import REDUCED_FLOAT, TENSILE, TENSILELITE, Dialect, Types, halves_of
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import resolve, validate
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.logic.text.fields import LITE_PROBLEM_KEYS
from tunemerge.logic.text.read import loads
from tunemerge.logic.text.yaml_text import parse_file_text
from tunemerge.util.errors import InputError

_LOGIC_START = re.compile(r"[-{ ]*MinimumRequiredVersion:")
_CONFIG_START = re.compile(r"(?:GlobalParameters|TestParameters|BenchmarkProblems|LibraryLogic):")
# Older names join the type to the B of a batch: SB and HBH, where newer ones have S_B and HHS_BH.
_KERNEL_NAME = re.compile(r"Cijk_A(ilk|likC?)_B(ljk|jlkC?)_(?:([A-Z0-9]+?)_?B(H?)_)?")

_Entry = WorkloadCall | None  # None for a range


def starts_tensile_file(line: str) -> bool:
    return bool(_LOGIC_START.match(line) or _CONFIG_START.match(line))


def entries_in(first_line: str, text: str, path: str) -> list[_Entry]:
    if _LOGIC_START.match(first_line):
        logic = loads(text.encode(), path, allow_retired=True)
        header = logic.header
        sizes = [None if header.kind == Kind.RANGE else row.size for row in logic.rows]
        return list(_entries(header.problem, header.dialect, sizes, path))
    try:
        return list(_in_config(parse_file_text(text, path), path))
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError(f"{path}: its BenchmarkProblems are not as Tensile reads them. Mend the config.") from None


def _in_config(config: Any, path: str) -> Iterator[_Entry]:
    for problem, *groups in config["BenchmarkProblems"]:
        dialect: Dialect = "tensilelite" if problem.keys() & LITE_PROBLEM_KEYS else "tensile"
        validate(problem, dialect, f"{path}: a problem type")
        finals = (final for group in groups for final in group.get("BenchmarkFinalParameters") or ())
        stated = (each.get("Exact") for final in finals for each in final.get("ProblemSizes") or ())
        sizes = [each["sizes"] if isinstance(each, Mapping) else each for each in stated]
        if not problem.get("Batched"):
            sizes = [size and (*size[:2], 1, size[2]) for size in sizes]
        yield from _entries(problem, dialect, sizes, path)


def _entries(problem: Mapping[str, Any], dialect: Dialect, sizes: list[Any], path: str) -> Iterator[_Entry]:
    full = resolve(problem, dialect)
    if full["OperationType"] != "GEMM" or full.get("TotalIndices", 4) != 4:
        raise InputError(f"{path}: has a problem that is no GEMM with a batch. Give its GEMMs as a table.")
    transposes = "".join(
        "C" if full.get(f"ComplexConjugate{side}") else "T" if full.get(f"Transpose{side}") else "N" for side in "AB"
    )
    types = _types(full, dialect, path)
    for size in sizes:
        if size is None:
            yield None
            continue
        try:
            yield WorkloadCall(size_of(list(map(str, size[:4]))), transposes, types)
        except Unreadable as error:
            raise InputError(f"{path}: the size {list(size)} {error}") from None


def _types(full: Mapping[str, Any], dialect: Dialect, path: str) -> Types:
    names = {code: known.name for code, known in enumerate(TENSILE if dialect == "tensile" else TENSILELITE)}
    inputs = [halves_of(full.get(f"DataType{side}", full["DataType"]), dialect)[at] for at, side in enumerate("AB")]
    codes = [*inputs, full["DestDataType"], full["ComputeDataType"]]
    if unknown := [code for code in codes if code not in names]:
        raise InputError(f"{path}: has the data type {unknown[0]}, which is not known. Give its sizes as a table.")
    types = Types(*(names[code] for code in codes))
    is_reduced = names.get(full.get("F32XdlMathOp", 0)) == REDUCED_FLOAT
    return types._replace(a=REDUCED_FLOAT, b=REDUCED_FLOAT) if is_reduced else types


def fields_of_kernel(name: str) -> dict[str, str]:
    """The transposes and the types that a kernel's name spells, as the cells of a table would."""
    found = _KERNEL_NAME.match(name)
    if not found:
        return {}
    a, b, letters, accumulates_wider = found.groups()
    transposes = "".join("N" if side in ("ilk", "ljk") else "C" if side.endswith("C") else "T" for side in (a, b))
    if letters and len(letters) == 1:
        letters = letters * 2 + ("S" if accumulates_wider else letters)
    return {"transposes": transposes, "types": letters or ""}
