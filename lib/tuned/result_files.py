"""Reading files of results by index, and telling whether a library is the build that gave their indices."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from tunemerge.compiler.installed_target import sample_record
from tunemerge.formats.calls import read_workload
from tunemerge.formats.index_results import Flaw, IndexResult
from tunemerge.gemm.datatypes import Dialect
from tunemerge.installed.install import Install
from tunemerge.planning.record import PlanRecord, is_no_result, plan_around
from tunemerge.targets.registry import target_of_record
from tunemerge.targets.versions import LibraryVersion, VersionRange
from tunemerge.tuned.record import Line
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.frozen import EMPTY
from tunemerge.util.wording import counted, listed

_FILES_NAMED = 5
_SNIFFED_BYTES = 64 << 10
_SIGNS_OF_A_RESULT = (b"\0", b"Validator", b"hipBLASLt version", b"Git Version", b"Is supported")
ReadIn = Mapping[str, Mapping[str, str]]  # by a result file's digest, the build for each architecture


class ResultFile(NamedTuple):
    label: str  # its name in the ledger
    location: str
    results: list[IndexResult]
    plan: PlanRecord | None  # that it is a result of
    is_damaged: bool  # a part of it cannot be used


def read_results(
    locations: Mapping[str, str], named_outright: Collection[str], faults: Faults, notes: list[str], skipped: list[str]
) -> list[ResultFile]:
    """`locations` are by label. What a folder holds besides results is noted, and a damaged result is `skipped`."""
    found, others = [], []
    required, load_plan = set(map(os.path.normpath, named_outright)), cache(PlanRecord.load)
    for label, location in locations.items():
        if location not in required and is_no_result(location):
            continue
        plan = (folder := plan_around(location)) and load_plan(folder)
        try:
            results, damage = _read(location, is_of_a_plan=bool(plan))
        except InputError as error:
            results, damage = [], list(error.faults)
            if not (location in required or plan or _may_have_been_a_result(location, error)):
                damage = []
        if location in required and not results:
            faults.messages += damage or [
                f"{location}: has calls, and no result that names a solution. Give what the tuning tool wrote; "
                "hipblaslt-bench prints the solution under --print_kernel_info."
            ]
        elif not os.access(location, os.R_OK):
            faults.messages += damage
        elif not (results or damage):
            others.append(label)
        else:
            skipped += (fault.replace(location, label, 1) for fault in damage)
            found += [ResultFile(label, location, results, plan or None, bool(damage))] if results else []
    if others:
        notes.append(f"Passed over {counted(len(others), 'file')} with no result: {listed(others, _FILES_NAMED)}.")
    return found


def _read(location: str, is_of_a_plan: bool) -> tuple[list[IndexResult], list[str]]:
    """The results, and what is wrong with the file."""
    if os.path.isfile(location) and not os.path.getsize(location):
        raise InputError(f"{location}: is empty. Run its search again.")
    workload = read_workload(location)
    if is_of_a_plan and not (workload.results and _ends_in_a_line_end(location)):
        raise InputError(f"{location}: is cut off, or names no solution. Run its shard's script again.")
    return workload.results, [*workload.unread, *_unfinished(location, workload.results)]


def _ends_in_a_line_end(location: str) -> bool:
    with open(location, "rb") as stream:
        stream.seek(-1, os.SEEK_END)
        return stream.read() == b"\n"


def _unfinished(location: str, results: Sequence[IndexResult]) -> Iterable[str]:
    for flaw in (Flaw.CUT_SHORT, Flaw.UNTIMED):
        if count := sum(result.flaw == flaw for result in results):
            yield f"{location}: passed over {counted(count, 'result')} {flaw}. Search again."


def _may_have_been_a_result(location: str, error: InputError) -> bool:
    """Other text has no call, and nothing else wrong with it. A crash leaves a banner, zeros or nothing."""
    if len(error.faults) > 1 or not os.access(location, os.R_OK):
        return True
    with open(location, "rb") as stream:
        start = stream.read(_SNIFFED_BYTES)
    has_no_line_end = len(start) == _SNIFFED_BYTES and not {*b"\r\n"} & {*start}
    return not start or has_no_line_end or any(sign in start for sign in _SIGNS_OF_A_RESULT)


def version_of(result: IndexResult, dialect: Dialect) -> LibraryVersion:
    origin = result.origin
    if dialect == "tensile":
        return LibraryVersion.parse(dialect, origin.rocblas_version, rocm=origin.rocm_version)
    return LibraryVersion.parse(dialect, origin.hipblaslt_version, origin.hipblaslt_revision, origin.rocm_version)


class Provenance:
    def __init__(
        self,
        library: Install,
        name: str,
        record: Iterable[Line] = (),
        read_in: ReadIn = EMPTY,
        alias: Install | None = None,
    ) -> None:
        """`name` is what messages call the library. `record` and `read_in` tell of the results that were applied
        before. `alias` is a tuned folder of the library, which an earlier tunemerge may have had searched.
        """
        self._library, self._name, self._read_in, self._alias = library, name, read_in, alias
        sample = sample_record(library.folder)
        target = sample and target_of_record(sample)
        self._versions = VersionRange.of(library.folder, target) if sample and target else None
        self._plans: dict[str, bool] = {}
        self._witnesses: dict[str, str] = {}  # each version that results state of this build, with their source
        for line in record:
            if line.version and line.build == library.build(line.architecture):
                self._witnesses.setdefault(line.version, f"{line.source}, which is applied already,")

    def doubt(self, file: ResultFile, results: Sequence[IndexResult], dialect: Dialect) -> str:
        """What shows that another build gave these results of the file, if anything. It goes after the file's name."""
        if file.plan and not self._has_searched(file.plan):
            return f"is a result of a plan for another build than {self._name}"
        read_in = self._read_in.get(files.file_digest(file.location), {}) if self._read_in else {}
        if any(build != self._library.build(architecture) for architecture, build in read_in.items()):
            return f"was applied to another build before {self._name}"
        versions = sorted({version_of(result, dialect) for result in results})
        for version in versions:
            if self._versions and not self._versions.include(version.numbers):
                return f"is from {version}, and {self._name} from {self._versions}"
        for version in filter(str, versions):
            for words, source in self._witnesses.items():
                if version.contradicts(LibraryVersion.from_words(dialect, words)):
                    return f"is from {version}, and {source} from {words}. One library cannot have given both"
            self._witnesses.setdefault(str(version), file.label)
        return ""

    def _has_searched(self, plan: PlanRecord) -> bool:
        key = plan.build or plan.searched
        if key not in self._plans:
            self._plans[key] = any(map(plan.is_for, filter(None, (self._library, self._alias))))
        return self._plans[key]
