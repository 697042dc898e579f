"""Finding the benchmark data beside a partial, and giving the partial what it shows."""

import os
import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.logic.model import Logic
from tunemerge.merging.partials import Partial
from tunemerge.merging.runs import ABSENT_DATA, LOGIC_FOLDER, BenchmarkRun
from tunemerge.merging.screening import ReadPair
from tunemerge.util import files
from tunemerge.util.digests import File

_DATA_FOLDER = "2_BenchmarkData"
_GROUP_FILE = re.compile(r"(?P<problem>.+)_\d+(?:_CSVWinner)?\.(?:csv|yaml)", re.IGNORECASE)


def find_data(partial: str) -> list[str] | None:
    """The files that may hold the timings of the partial at this path. None if no folder of data lies beside it."""
    for location in (os.path.abspath(partial), os.path.realpath(partial)):
        run, stage = os.path.split(os.path.dirname(location))
        if stage == LOGIC_FOLDER and os.path.lexists(os.path.join(run, _DATA_FOLDER)):
            return _files_for(os.path.join(run, _DATA_FOLDER), os.path.splitext(os.path.basename(location))[0])
    return None


def _files_for(folder: str, partial_name: str) -> list[str]:
    """A run names both after the problem type. For a partial that was renamed, only the content can tell."""
    try:
        names = sorted(name for name in os.listdir(folder) if not files.is_hidden(name))
    except OSError:
        return []
    groups = [match for name in names if (match := _GROUP_FILE.fullmatch(name))]
    own = [match for match in groups if f"_{partial_name}".endswith(f"_{match['problem']}")]
    paths = (os.path.join(folder, match[0]) for match in own or groups)
    return list(filter(os.path.isfile, paths))


def data_label(partial: str, location: str) -> str:
    """The name of a file of data, for a partial that has this name in a release."""
    folder = os.path.dirname(partial)
    run = os.path.dirname(folder) if os.path.basename(folder) == LOGIC_FOLDER else partial
    return os.path.join(run, _DATA_FOLDER, os.path.basename(location))


def with_benchmark_data(read: ReadPair, data: Mapping[str, Sequence[File]] | None) -> ReadPair:
    """Gives each partial what its run measured. Without a list of each one's files, they are looked for beside it."""
    partials = []
    for partial in read.partials:
        base = read.base.logic_or_empty if read.base else partial.logic
        if partial.held:
            partials.append(partial)
        elif data is None:
            partials.append(with_data_beside(partial, base))
        else:
            own = data.get(partial.source)
            partials.append(_with_data(partial, base, None if own is None else [file.location for file in own]))
            for file in own or ():  # they are read piece by piece, so only now is it known what was read
                file.require(files.file_digest(file.location))
    return replace(read, partials=partials)


def with_data_beside(partial: Partial, base: Logic) -> Partial:
    """Gives a partial the data of the run in whose folder it was loaded."""
    return partial if partial.run or partial.gap else _with_data(partial, base, find_data(partial.logic.path))


def _with_data(partial: Partial, base: Logic, paths: Sequence[str] | None) -> Partial:
    """The partial with its `run` or its `gap`. `paths` is what `find_data` gave."""
    header = partial.logic.header
    if paths is None or header.kind not in TABLE_KINDS or header.kind == Kind.RANGE:
        return partial
    if not paths:
        return replace(partial, gap=ABSENT_DATA) if partial.logic.rows else partial
    from tunemerge.measurements.benchmark_run import read_run  # NumPy is slow to import

    found = read_run(paths, partial.logic, base)
    if isinstance(found, BenchmarkRun):
        return partial.with_run(found)
    return replace(partial, gap=replace(found, file=found.file and data_label(partial.source, found.file)))
