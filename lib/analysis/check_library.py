"""Finding what would keep the runtime from loading a compiled library, or from launching its kernels."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tunemerge.analysis.check_folder import Facts, folder_findings
from tunemerge.analysis.findings import Code, Finding
from tunemerge.compiler.unit import KINDS_THAT_NEED_ROWS
from tunemerge.gemm.hardware import is_architecture
from tunemerge.library import file_names, nodes, reader
from tunemerge.library.symbols import CodeObjects, MissingKernel, has_code_objects
from tunemerge.targets.registry import target_of_record
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.parallel import run_each
from tunemerge.util.wording import counted, listed

_KERNELS_SHOWN = 3


class Checked(NamedTuple):
    findings: list[Finding]
    without_code_objects: list[Path]  # the folders whose kernels could not be looked up


class _Record(msgspec.Struct, rename="camel"):
    size_mapping: dict[str, Any] = {}


def check_library(root: str | Path, paths: Mapping[str, str], unreadable: Faults) -> Checked:
    """`paths` are the `library_files` of `root`."""
    folders = sorted({Path(path).parent for path in paths.values()})
    code_objects = {folder: CodeObjects(folder) for folder in folders if has_code_objects(_build_of(folder, root))}
    weight = sum(map(os.path.getsize, paths.values()))
    findings: list[Finding] = []
    by_folder: dict[Path, list[Facts]] = defaultdict(list)
    work = partial(_check_file, code_objects)
    for _, (own, facts) in run_each(work, list(paths.items()), weight, "checking", unreadable):
        findings += own
        by_folder[Path(facts.path).parent].append(facts)
    for folder, files in by_folder.items():
        findings += folder_findings(folder, files, code_objects.get(folder))
    return Checked(findings, [folder for folder in folders if folder not in code_objects])


def _build_of(folder: Path, root: str | Path) -> Path:
    """The folder of one architecture is expected to have code objects if the others have."""
    return folder.parent if is_architecture(folder.name) and Path(root) in folder.parents else folder


def _check_file(code_objects: Mapping[Path, CodeObjects], entry: tuple[str, str]) -> tuple[list[Finding], Facts]:
    name, path = entry
    if file_names.is_mapping(name):
        return [], Facts(name, path, mapping=reader.read_mapping(path))
    library = reader.read_library(path)
    with reader.well_formed(path):
        findings = list(_table_findings(name, library))
        facts = _facts_of(name, library)
    if beside := code_objects.get(Path(path).parent):
        try:
            findings += _kernel_findings(name, beside.missing_kernels(library))
        except InputError as error:
            findings += [Finding(name, Code.UNREADABLE, fault) for fault in error.faults]
    return findings, facts


def _table_findings(name: str, library: reader.Library) -> Iterator[Finding]:
    if (index := reader.first_dangling(library)) is not None:
        message = f"a table names solution {index}, which the file lacks. Compile the library again."
        yield Finding(name, Code.DANGLING_ROW, message)
    for leaf in nodes.leaves(library.tree):
        if "table" in leaf and not nodes.indices_in(leaf):
            kind = nodes.kind_of(leaf)
            is_harmful = kind in KINDS_THAT_NEED_ROWS
            effect = "and the runtime fails on that. Compile it again" if is_harmful else "so it serves no call"
            yield Finding(name, Code.EMPTY_TABLE, f"its {kind} table is empty, {effect}.", is_harmful=is_harmful)


def _facts_of(name: str, library: reader.Library) -> Facts:
    facts = Facts(name, library.path, nodes.parts_in(library.tree), list(library.packed))
    for index in facts.indices:
        record = library.solution_as(index, dict[str, msgspec.Raw])
        size_mapping = library.solution_as(index, _Record).size_mapping
        facts.key_sets.add(frozenset((*record, *size_mapping)))
        facts.splits_k |= size_mapping.get("globalSplitU", 1) != 1
    if facts.indices and (target := target_of_record(library.solution(facts.indices[0]))):
        facts.needs_mapping = target.has_mapping_file
    return facts


def _kernel_findings(name: str, missing: list[MissingKernel]) -> Iterator[Finding]:
    by_code_object = defaultdict(list)
    for each in missing:
        by_code_object[each.code_object].append(each)
    for code_object, own in by_code_object.items():
        first, kernels = own[0], counted(len(own), "kernel")
        if first.is_absent:
            code, fault = Code.MISSING_CODE_OBJECT, f"{code_object} is not beside it, and should hold {kernels}"
        elif first.built_for:
            code = Code.WRONG_CODE_OBJECT
            fault = f"{code_object} is built for {first.built_for}, and not for {first.architecture}"
        else:
            names = listed([each.kernel for each in own], _KERNELS_SHOWN)
            code, fault = Code.MISSING_KERNEL, f"{code_object} lacks {kernels} that its tables name: {names}"
        remedy = "Calls that reach them fail. Install the library and the code objects of one build."
        yield Finding(name, code, f"{fault}. {remedy}", len(own))
