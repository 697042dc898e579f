"""What the folders of a logic tree say, and in which one a new file belongs."""

import posixpath
from collections import Counter
from collections.abc import Sequence

from tunemerge.gemm.hardware import FALLBACK_CHIP
from tunemerge.gemm.kind import Kind
from tunemerge.logic.headers import HARDWARE_DETAILS
from tunemerge.logic.model import DEFAULT_METRIC, Header
from tunemerge.logic.tree import LogicFile

_PREDICTION_FOLDER = "Origami"
_KIND_FOLDERS = {kind.lower(): kind for kind in Kind} | {_PREDICTION_FOLDER.lower(): Kind.PREDICTION}
_HARDWARE = ("architecture", *HARDWARE_DETAILS)


def folder_kind(folder: str) -> Kind | None:
    """The kind of logic that the last name of a folder stands for."""
    return _KIND_FOLDERS.get(posixpath.basename(folder).lower())


def folder_for(header: Header, schedule: str, base: Sequence[LogicFile]) -> str:
    """Where the base keeps such files, or would."""
    if base and not any("/" in file.path for file in base):
        return ""
    for fields in (("kind", "metric", "fp16_alt"), ("kind", "metric")):
        folder = _usual_folder(header, base, fields)
        if folder is not None and _suits(folder, header):
            return folder
    folder = _usual_folder(header, base, ("metric",))
    if folder is None:
        folder = _usual_folder(header, base, ())
    if folder is None:
        folder = _hardware_folder(header, schedule)
    elif folder_kind(folder):
        folder = posixpath.dirname(folder)
    subfolder = _subfolder(header)
    return posixpath.join(folder, subfolder) if subfolder else folder


def _suits(folder: str, header: Header) -> bool:
    """A folder named for another kind is no place for a new file, even if the base has strays there."""
    return folder_kind(folder) in (None, header.kind)


def _usual_folder(header: Header, base: Sequence[LogicFile], fields: Sequence[str]) -> str | None:
    """The folder with the most files for the same hardware that agree with the header in these fields."""
    counts = Counter(
        posixpath.dirname(file.path)
        for file in base
        if all(getattr(file.header, field) == getattr(header, field) for field in (*_HARDWARE, *fields))
    )
    return min(counts, key=lambda folder: (not _suits(folder, header), -counts[folder], folder), default=None)


def _hardware_folder(header: Header, schedule: str) -> str:
    # The schedule is the file's own text, so it is taken for a name only if it is plain.
    name = schedule if header.dialect == "tensile" and schedule.isalnum() else header.architecture
    if header.cu_count:
        name += f"_{header.cu_count}cu"
    if header.is_apu is not None:
        name += "_apu" if header.is_apu else "_xpu"
    if header.chip_ids and f"{FALLBACK_CHIP:x}" not in header.chip_ids:
        name += f"_id{header.chip_ids[-1]}"
    return name


def _subfolder(header: Header) -> str:
    if header.metric != DEFAULT_METRIC and header.metric.isalnum():
        return header.metric.removeprefix("Experimental")
    if header.dialect == "tensile":
        return "" if header.kind == Kind.EUCLIDEAN else header.kind.lower()
    return _PREDICTION_FOLDER if header.kind == Kind.PREDICTION else header.kind
