"""Rule 9 across files: one machine's folder may share too few sizes in any one file, and enough in all together."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct

from tunemerge.gemm.kind import TABLE_KINDS
from tunemerge.gemm.size import Size
from tunemerge.measurements.calibration import Calibrated, compared_partials, measured_by
from tunemerge.measurements.noise import Factor, Measured, calibrate
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.folders import folders_of, shared_depth
from tunemerge.merging.pairing import Unread
from tunemerge.merging.runs import LOGIC_FOLDER

Machine = tuple[str, str, int]  # a folder, with the architecture and the CU count of its files
Pooled = Mapping[str, Mapping[str, Factor]]  # by file and partial, the correction that all files together give
_Listed = list[tuple[Size, str, float]]


class Overlap(Struct, frozen=True):
    """The figures of one file for the kernels and sizes that were measured more than once."""

    base: _Listed = []
    partials: dict[str, _Listed] = {}  # by path
    copies: dict[str, int] = {}
    settled: list[str] = []  # the partials that this file alone holds against its base

    @classmethod
    def of(cls, calibrated: Calibrated, settings: MergeSettings) -> "Overlap":
        if (readings := calibrated.readings) is None:
            return cls()
        shared = readings.shared(calibrated.earlier)
        measured = {
            each.source: measured_by(each, readings, shared) for each in compared_partials(calibrated.given, settings)
        }
        return cls(
            base=[(*key, figure) for key, figure in calibrated.earlier.items()],
            partials={name: [(*key, figure) for key, figure in own.figures.items()] for name, own in measured.items()},
            copies={name: own.copies for name, own in measured.items()},
            settled=calibrated.settled,
        )


def machine_folder(partial_path: str, path_in_base: str) -> str:
    """The folder of the run that wrote a partial, or the top of the copy of the tree in which it lies."""
    folders = folders_of(partial_path)
    if LOGIC_FOLDER in folders:
        return posixpath.join("", *folders[: folders.index(LOGIC_FOLDER)])
    return posixpath.join("", *folders[: len(folders) - shared_depth(folders, folders_of(path_in_base))])


class Machines(Struct, frozen=True):
    """The folders that hold partials for several files.

    Each of those files is merged once for its `Overlap`, and again if `factors` then has something for it.
    """

    machine_of: dict[str, Machine] = {}  # by the path of a partial
    paths: frozenset[str] = frozenset()  # of the files that have such a partial

    @classmethod
    def of(cls, pairs: Iterable[Unread]) -> "Machines":
        by_machine = defaultdict(list)
        for pair in pairs:
            for each in pair.partials if pair.header.kind in TABLE_KINDS else ():
                machine = machine_folder(each.file.path, pair.path), pair.header.architecture, pair.header.cu_count or 0
                by_machine[machine].append((pair.path, each.file.path))
        # Two partials for one file are two runs, so their folder only collects what machines have sent.
        machines = {machine: own for machine, own in by_machine.items() if len(dict(own)) == len(own) > 1}
        return cls(
            {partial: machine for machine, own in machines.items() for _, partial in own},
            frozenset(path for own in machines.values() for path, _ in own),
        )

    def factors(self, overlaps: Mapping[str, Overlap]) -> Pooled:
        """The corrections that no file alone could give. `overlaps` is by file."""
        overlaps = dict(sorted(overlaps.items()))
        base = {((path, size), kernel): figure for path, own in overlaps.items() for size, kernel, figure in own.base}
        figures: dict[Machine, dict[tuple[object, str], float]] = defaultdict(dict)
        copies: Counter[Machine] = Counter()
        for path, overlap in overlaps.items():
            for partial, listed in overlap.partials.items():
                figures[self._machine(partial)] |= {((path, size), kernel): figure for size, kernel, figure in listed}
                copies[self._machine(partial)] += overlap.copies[partial]
        found = calibrate({machine: Measured(figures[machine], copies[machine]) for machine in sorted(figures)}, base)
        by_file = {}
        for path, overlap in overlaps.items():
            machines = {each: self._machine(each) for each in sorted(overlap.partials.keys() - set(overlap.settled))}
            own = {partial: found[machine] for partial, machine in machines.items() if machine in found}
            if any(factor.value != 1 for factor in own.values()):
                by_file[path] = own
        return by_file

    def _machine(self, partial: str) -> Machine:
        return self.machine_of.get(partial, (partial, "", 0))
