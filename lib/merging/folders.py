"""What the folders of a logic tree say, and in which one a new file belongs."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import dropwhile, takewhile

from msgspec.structs import replace

from tunemerge.gemm.hardware import FALLBACK_CHIP
from tunemerge.gemm.kind import Kind
from tunemerge.logic.headers import HARDWARE_DETAILS
from tunemerge.logic.model import DEFAULT_METRIC, Header
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.runs import LOGIC_FOLDER, RETUNE_SUFFIX

_PREDICTION_FOLDER = "Origami"
_KIND_FOLDERS = {kind.lower(): kind for kind in Kind} | {_PREDICTION_FOLDER.lower(): Kind.PREDICTION}
# AMD's other names for folders that set apart a sort of table, and say nothing of the hardware.
_OTHER_TABLE_FOLDERS = re.compile(r"streamk|experimental|dtree|grid|mlp|fp16altimpl\w*|cu_efficiency|origami_\w+")
_CU_COUNT = re.compile(r"(?:^|[/_])(\d+)cu(?=[/_])", re.IGNORECASE)
_HARDWARE = ("architecture", "revision", *HARDWARE_DETAILS)

Names = tuple[str, ...]  # the folders of a path, from the outermost in


def folder_kind(folder: str) -> Kind | None:
    """The kind of logic that the last name of a folder stands for."""
    return _KIND_FOLDERS.get(posixpath.basename(folder).lower())


def yaml_name(path: str) -> str:
    """The name of a partial in a tree. Upstream's build reads only files that end in .yaml."""
    return posixpath.splitext(posixpath.basename(path))[0] + ".yaml"


def folders_of(path: str) -> Names:
    return tuple(posixpath.normpath(path).split("/")[:-1])


def cu_count_in(path: str) -> int | None:
    """The count that a folder such as 104CU or gfx942_80cu spells."""
    found = _CU_COUNT.search(posixpath.dirname(path) + "/")
    return int(found[1]) if found else None


def shared_depth(first: Names, second: Names) -> int:
    """The number of folders in which two paths end alike."""
    return len(posixpath.commonprefix([first[::-1], second[::-1]]))


def pairing_folders(location: str, base_folders: Collection[str]) -> Names:
    """The end of a partial's path that pairing can make use of. Where the rest lies never matters."""
    folders = folders_of(location)
    outer, run = (folders[:-2], folders[-2:]) if is_in_retune_run(folders) else (folders, ())
    inside_out = takewhile(lambda name: name in base_folders or _is_for_tables(name), outer[::-1])
    return tuple(inside_out)[::-1] + run


def is_in_retune_run(folders: Names) -> bool:
    return "/".join(folders).endswith(f"{RETUNE_SUFFIX}/{LOGIC_FOLDER}")


def _is_for_tables(name: str) -> bool:
    return bool(folder_kind(name) or _OTHER_TABLE_FOLDERS.fullmatch(name.lower()))


def _hardware_part(folders: Names) -> Names:
    """The folders that name the hardware, such as gfx942_80cu for gfx942_80cu/Equality."""
    return tuple(dropwhile(_is_for_tables, folders[::-1]))[::-1]


class Folders:
    """Finds the place in the base that a partial's folders stand for."""

    def __init__(self, base: Sequence[LogicFile]) -> None:
        self._files: dict[str, dict[Names, list[LogicFile]]] = defaultdict(lambda: defaultdict(list))
        for file in base:
            self._files[file.header.architecture][folders_of(file.path)].append(file)

    def neighbours(self, folders: Names, architecture: str) -> list[LogicFile]:
        """The architecture's files in the folder that these folders end in.

        For a folder of tables that the base lacks, they are those of the hardware's folder around it.
        """
        files = self._files[architecture]
        found = _most_alike(folders, files.keys())
        if not found and _hardware_part(folders) != folders:
            around = _most_alike(_hardware_part(folders), set(map(_hardware_part, files)))
            found = [own for own in files if _hardware_part(own) in around]
        return [file for own in sorted(found) for file in files[own]]

    def home(self, folders: Names, header: Header) -> str | None:
        """The base's folder that a new file lies in already, if that holds files like it."""
        files = self._files[header.architecture]
        found = _most_alike(folders, files.keys())
        if len(found) != 1 or not _suits("/".join(found[0]), header):
            return None
        return _usual_folder(header, files[found[0]], ("kind", "metric", "fp16_alt"))


def _most_alike(folders: Names, candidates: Collection[Names]) -> list[Names]:
    """The candidates that end most like `folders`. Folders that only name a sort of table are not enough."""
    least = len(folders) - len(_hardware_part(folders)) + 1
    likeness = {own: (depth, depth == len(own)) for own in candidates if (depth := shared_depth(folders, own)) >= least}
    return [own for own in likeness if likeness[own] == max(likeness.values())]


def folder_for(header: Header, schedule: str, base: Sequence[LogicFile]) -> str:
    """Where the base keeps such files, or would."""
    if base and not any("/" in file.path for file in base):
        return ""
    if _usual_folder(header, base, ()) is None:
        return _folder_for_new_hardware(header, schedule, base)
    for fields in (("kind", "metric", "fp16_alt"), ("kind", "metric")):
        folder = _usual_folder(header, base, fields)
        if folder is not None and _suits(folder, header):
            return folder
    folder = _usual_folder(header, base, ("metric",))
    if folder is None:
        folder = _usual_folder(header, base, ()) or ""
    return _with_subfolder(posixpath.dirname(folder) if folder_kind(folder) else folder, header)


def _folder_for_new_hardware(header: Header, schedule: str, base: Sequence[LogicFile]) -> str:
    """A folder beside those of the architecture's other hardware, and named like those of its other CU counts."""
    relatives = [file for file in base if file.header.revision == header.revision]
    homes = [_hardware_part(folders_of(file.path)) for file in relatives]
    # AMD's 110CU holds the files for any count, whose names a new one would want.
    taken = set(homes)
    ported = [each for file in relatives if (each := _for_cu_count(file, header.cu_count))]
    ported = [file for file in ported if _hardware_part(folders_of(file.path)) not in taken]
    if _usual_folder(header, ported, ()) is not None:
        return folder_for(header, schedule, ported)
    parents = Counter("/".join(home[:-1]) for home in homes)
    parent = max(sorted(parents), key=parents.__getitem__, default="")
    return _with_subfolder(posixpath.join(parent, _hardware_folder(header, schedule)), header)


def _for_cu_count(file: LogicFile, count: int | None) -> LogicFile | None:
    """What a file would be for another CU count, if its folder spells its own."""
    found = _CU_COUNT.search(posixpath.dirname(file.path) + "/")
    if not (count and found and int(found[1]) == file.header.cu_count):
        return None
    path = f"{file.path[: found.start(1)]}{count}{file.path[found.end(1) :]}"
    return replace(file, path=path, header=replace(file.header, cu_count=count))


def _with_subfolder(folder: str, header: Header) -> str:
    subfolder = _subfolder(header)
    return posixpath.join(folder, subfolder) if subfolder else folder


def _suits(folder: str, header: Header) -> bool:
    """Whether a new file may go here. A folder named for another kind is no place for it, even with strays."""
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
    suffix = header.revision.removeprefix(header.architecture)
    if not name.endswith(suffix):
        name += suffix
    if header.cu_count:
        name += f"_{header.cu_count}cu"
    if header.is_apu is not None:
        name += "_apu" if header.is_apu else "_xpu"
    if header.real_chips and f"{FALLBACK_CHIP:x}" not in header.real_chips:
        name += f"_id{header.real_chips[-1]}"
    return name


def _subfolder(header: Header) -> str:
    if header.metric != DEFAULT_METRIC and header.metric.isalnum():
        return header.metric.removeprefix("Experimental")
    if header.dialect == "tensile":
        return "" if header.kind == Kind.EUCLIDEAN else header.kind.lower()
    return _PREDICTION_FOLDER if header.kind == Kind.PREDICTION else header.kind
