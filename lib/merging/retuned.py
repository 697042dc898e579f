"""The way back for the results of `retune`. A run records little of its file's header, so its folder names the file."""

import posixpath
from collections.abc import Sequence

from msgspec.structs import replace

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import problem_key
from tunemerge.logic.model import Header
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.folders import folders_of, is_in_retune_run
from tunemerge.merging.runs import RETUNE_SUFFIX
from tunemerge.merging.source import Incoming


def as_retuned(partial: Incoming, base: Sequence[LogicFile]) -> Incoming | None:
    """A partial in `a/x_retune/3_LibraryLogic` with the header of the base's `a/x.yaml`, if it can be for that file."""
    if not is_in_retune_run(partial.folders):
        return None
    *above, run, _ = partial.folders
    path = posixpath.join("/", *above, run.removesuffix(RETUNE_SUFFIX))
    named = [file for file in base if path.endswith(f"/{posixpath.splitext(file.path)[0]}")]
    home = max(named, key=lambda file: len(file.path), default=None)
    own = partial.file.header
    if home is None or not _could_come_from(own, home.header):
        return None
    kind = own.kind if home.header.kind == Kind.RANGE else home.header.kind  # a run gives sizes, and never ranges
    header = replace(home.header, kind=kind, version=own.version, format=own.format, problem=own.problem)
    file = replace(partial.file, header=header)
    if partial.settings.apply(file) != header:  # what its source states comes first
        return None
    return replace(partial, file=file, folders=folders_of(home.path))


def _could_come_from(own: Header, home: Header) -> bool:
    return (
        (own.dialect, own.revision) == (home.dialect, home.revision)
        and own.cu_count in (None, home.cu_count)
        and own.is_apu in (None, home.is_apu)
        and own.real_chips in ((), home.real_chips)
        and problem_key(own.problem, own.dialect) == problem_key(home.problem, home.dialect)
    )
