"""Finding what would keep the runtime from loading a compiled library, or from launching its kernels."""

import os
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from tunemerge.checks.findings import Code, Finding
from tunemerge.compiler.unit import KINDS_THAT_NEED_ROWS
from tunemerge.gemm.hardware import architectures_in, is_architecture
from tunemerge.library import file_names, nodes, reader
from tunemerge.library.symbols import CodeObjects, MissingKernel, has_code_objects
from tunemerge.targets.registry import target_of_record
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.parallel import run_each
from tunemerge.util.wording import counted, listed

_KEYS_SHOWN = 8
_REMEDY = "Copy or compile the whole library again."
_REQUIRED_KEYS = frozenset({"name", "index", "problemType", "hardwarePredicate", "problemPredicate", "sizeMapping"})
# hipBLASLt 7.1.1 loads a record that lacks any of these.
_OPTIONAL_KEYS = frozenset(
    "libraryLogicIndex ideals linearModel packBatchDims magicDivAlg streamK streamKAtomic activationFused "
    "CustomKernelName".split()
)
_KERNELS_SHOWN = 3


class _FileFacts(Struct):
    """What is kept of a file once it has been checked alone."""

    name: str  # as findings give it
    path: str
    parts: list[str] = []  # the stems that its tree leads to
    indices: list[int] = []
    key_sets: set[frozenset[str]] = set()  # the keys of each record, with those of its size mapping
    needs_mapping: bool = False  # its runtime finds a solution by index through a Mapping file
    splits_k: bool = False  # some solution does, and so needs the helper kernels
    mapping: dict[int, str] | None = None  # for a Mapping file

    @property
    def stem(self) -> str:
        return file_names.base_stem(self.name)


def folder_findings(folder: Path, files: Sequence[_FileFacts], code_objects: CodeObjects | None) -> Iterator[Finding]:
    """The faults that lie between the files of a folder.

    `files` may be only some of those in the folder, as when one cannot be read or one is checked alone.
    """
    installed = {file_names.stem(name) for name in os.listdir(folder) if file_names.is_library_file(name)}
    has_mapping = any(map(file_names.is_mapping, installed))
    by_stem = {file.stem: file for file in files}
    for file in files:
        if file.mapping is None:
            yield from _missing_parts(file, file.parts, installed)
            yield from _shared_indices([by_stem[part] for part in file.parts if part in by_stem])
        else:
            # One Mapping file may list all architectures, of which a package installs only some.
            parts = [part for part in file.mapping.values() if _has_its_master(part, installed)]
            yield from _missing_parts(file, parts, installed)
            yield from _mapping_findings(file, file.mapping, by_stem)
        if not has_mapping:
            yield from _missing_mapping(file, by_stem)
        if code_objects and file_names.as_root(file.name):
            yield from _missing_helpers(file, by_stem, code_objects)
    if all(stem in by_stem for stem in installed if file_names.as_root(stem)) and len(files) > 1:
        yield from _unused_parts(files)
    yield from _mixed_records(files)


def _has_its_master(part: str, installed: set[str]) -> bool:
    return any(file_names.master_stem(name) in installed for name in architectures_in(part))


def _missing_parts(file: _FileFacts, parts: Sequence[str], installed: set[str]) -> Iterator[Finding]:
    for part in sorted(set(parts) - installed):
        message = f"names the part {part}, which is not beside it. The runtime fails on the first call that needs it."
        yield Finding(file.name, Code.MISSING_PART, f"{message} {_REMEDY}")


def _missing_mapping(master: _FileFacts, by_stem: Mapping[str, _FileFacts]) -> Iterator[Finding]:
    if any(by_stem[part].needs_mapping for part in master.parts if part in by_stem):
        yield Finding(master.name, Code.MISSING_MAPPING, f"has no Mapping file, so calls by index fail. {_REMEDY}")


def _unused_parts(files: Sequence[_FileFacts]) -> Iterator[Finding]:
    roots = [file for file in files if file_names.as_root(file.name)]
    used = {part for root in roots for part in root.parts}
    served = {name for root in roots for name in architectures_in(root.stem)}
    unused = [file for file in files if file.mapping is None and file not in roots and file.stem not in used]
    reported: set[str] = set()
    for file in unused:
        lost = set(architectures_in(file.stem)) - served
        if not lost:
            yield Finding(file.name, Code.UNUSED_PART, "no master leads to it, so the runtime never reads it.")
        for architecture in sorted(lost - reported):
            message = f"{file_names.master_stem(architecture)} is not beside it, so nothing leads to the parts."
            yield Finding(file.name, Code.MISSING_MASTER, f"{message} {_REMEDY}")
        reported |= lost


def _shared_indices(parts: Sequence[_FileFacts]) -> Iterator[Finding]:
    """The indices that two parts have. The runtime keeps the solutions of all loaded parts in one map."""
    owners: dict[int, _FileFacts] = {}
    for part in parts:
        shared = [index for index in part.indices if owners.setdefault(index, part) is not part]
        if shared:
            message = (
                f"solution {shared[0]} is also in {owners[shared[0]].stem}, so a call by index may get the wrong one."
            )
            yield Finding(part.name, Code.SHARED_INDEX, f"{message} {_REMEDY}", len(shared))


def _mapping_findings(
    file: _FileFacts, mapping: Mapping[int, str], by_stem: Mapping[str, _FileFacts]
) -> Iterator[Finding]:
    """The indices that a Mapping file leads astray.

    An index leads to the last entry at or below it. Follows `loadLibrary` in MasterSolutionLibrary.hpp.
    """
    starts = sorted(mapping)
    leads_to = ["no part", *(mapping[start] for start in starts)]
    own = architectures_in(file.stem)  # none for a file that serves all architectures
    masters = [each for each in by_stem.values() if not own or each.stem == file_names.master_stem(own[0])]
    for stem in sorted({part for master in masters for part in master.parts} & by_stem.keys()):
        astray = [index for index in by_stem[stem].indices if leads_to[bisect_right(starts, index)] != stem]
        if astray and (by_stem[stem].needs_mapping or stem in leads_to):
            wrong = leads_to[bisect_right(starts, astray[0])]
            message = f"leads to {wrong} for solution {astray[0]}, which is in {stem}. A call by that index fails."
            yield Finding(file.name, Code.WRONG_MAPPING, f"{message} {_REMEDY}", len(astray))


def _missing_helpers(
    root: _FileFacts, by_stem: Mapping[str, _FileFacts], code_objects: CodeObjects
) -> Iterator[Finding]:
    is_needed = root.splits_k or any(by_stem[part].splits_k for part in root.parts if part in by_stem)
    for architecture in code_objects.architectures_served(root.name):
        helpers = file_names.helper_object(architecture)
        if not code_objects.variants(helpers):
            message = f"{helpers} is not beside it. Calls that split K need its kernels. Install it again."
            yield Finding(root.name, Code.MISSING_HELPERS, message, is_harmful=is_needed)


def _mixed_records(files: Sequence[_FileFacts]) -> Iterator[Finding]:
    """The files whose records have other keys than the rest.

    The runtime crashes, with no message, on a record that lacks a key which its version requires.
    """
    counts = Counter(keys - _OPTIONAL_KEYS for file in files for keys in file.key_sets)
    usual = max(counts, key=lambda keys: (counts[keys], len(keys)), default=frozenset()) | _REQUIRED_KEYS
    for file in files:
        lacking = {key for keys in file.key_sets for key in usual - keys}
        extra = {key for keys in file.key_sets for key in keys - usual - _OPTIONAL_KEYS}
        if lacking or extra:
            keys = sorted(lacking or extra)
            message = (
                f"its records {'lack' if lacking else 'have'} {counted(len(keys), 'key')}, unlike the others of the "
                f"library: {listed(keys, _KEYS_SHOWN)}. The runtime crashes on records of another ROCm version. "
                "Compile the whole library for one target."
            )
            yield Finding(file.name, Code.MIXED_TARGETS, message)


def check_library(root: str | Path, paths: Mapping[str, str], unreadable: Faults) -> tuple[list[Finding], list[Path]]:
    """The findings in `paths`, the `library_files` of `root`, and the folders that have no code objects."""
    folders = sorted({Path(path).parent for path in paths.values()})
    code_objects = {folder: CodeObjects(folder) for folder in folders if has_code_objects(_build_of(folder, root))}
    weight = sum(map(os.path.getsize, paths.values()))
    findings: list[Finding] = []
    by_folder: dict[Path, list[_FileFacts]] = defaultdict(list)
    work = partial(_check_file, code_objects)
    for _, (own, facts) in run_each(work, list(paths.items()), weight, "checking", unreadable):
        findings += own
        by_folder[Path(facts.path).parent].append(facts)
    for folder, files in by_folder.items():
        findings += folder_findings(folder, files, code_objects.get(folder))
    return findings, [folder for folder in folders if folder not in code_objects]


def _build_of(folder: Path, root: str | Path) -> Path:
    """The folder in which to look for any code object. One architecture should have some if the others have."""
    return folder.parent if is_architecture(folder.name) and Path(root) in folder.parents else folder


def _check_file(code_objects: Mapping[Path, CodeObjects], entry: tuple[str, str]) -> tuple[list[Finding], _FileFacts]:
    name, path = entry
    if file_names.is_mapping(name):
        return [], _FileFacts(name, path, mapping=reader.read_mapping(path))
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


def _facts_of(name: str, library: reader.Library) -> _FileFacts:
    facts = _FileFacts(name, library.path, nodes.parts_in(library.tree), list(library.packed))
    for index in facts.indices:
        record = library.solution_as(index, dict[str, msgspec.Raw])
        size_mapping = library.record(index).settings()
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
