"""Whether a library is the build that gave some results. An index means nothing in any other."""

from collections.abc import Iterable, Mapping, Sequence

from tunemerge.compiler.installed import sample_record
from tunemerge.fit.install import Install
from tunemerge.formats.index_results import IndexResult
from tunemerge.gemm.datatypes import Dialect
from tunemerge.targets.registry import target_of_record
from tunemerge.targets.versions import Version, Versions
from tunemerge.tuning.plan_record import PlanRecord
from tunemerge.tuning.record import Line
from tunemerge.tuning.result_files import ResultFile
from tunemerge.util import files
from tunemerge.util.frozen import EMPTY

ReadIn = Mapping[str, Mapping[str, str]]  # by a result file's digest, the build for each architecture


def version_of(result: IndexResult, dialect: Dialect) -> Version:
    origin = result.origin
    if dialect == "tensile":
        return Version.parse(dialect, origin.rocblas_version, rocm=origin.rocm_version)
    return Version.parse(dialect, origin.hipblaslt_version, origin.hipblaslt_revision, origin.rocm_version)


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
        self._versions = Versions.of(library.folder, target, sample) if sample and target else None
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
                if version.contradicts(Version.from_words(dialect, words)):
                    return f"is from {version}, and {source} from {words}. One library cannot have given both"
            self._witnesses.setdefault(str(version), file.label)
        return ""

    def _has_searched(self, plan: PlanRecord) -> bool:
        key = plan.build or plan.searched
        if key not in self._plans:
            self._plans[key] = any(map(plan.is_for, filter(None, (self._library, self._alias))))
        return self._plans[key]
