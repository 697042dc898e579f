"""Which base file each partial belongs to, or where it goes as a new file."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from tunemerge.gemm.problem import describe, problem_differences, problem_key
from tunemerge.logic.model import DEFAULT_METRIC, KINDS, TABLE_KINDS, Header
from tunemerge.logic.tree import LogicFile
from tunemerge.util.errors import InputError

_HARDWARE_DETAILS = ("cu_count", "is_apu", "chip_ids")
_SELECTORS = ("dialect", "architecture", *_HARDWARE_DETAILS, "kind", "metric", "fp16_alt", "fp16_alt_round")
_SETTING_FOR = {"cu_count": "cu_count", "is_apu": "apu", "chip_ids": "chip_ids"}
_KIND_FOLDERS = {kind.lower(): kind for kind in KINDS} | {"origami": "Prediction"}


class SourceSettings(Struct, frozen=True, kw_only=True):
    """What the headers of a source's partials fail to say. `any` states that they are for no particular hardware."""

    cu_count: Annotated[int, Meta(gt=0)] | Literal["any"] | None = None
    apu: bool | Literal["any"] | None = None
    chip_ids: tuple[str, ...] | None = None
    kind: Literal["Equality", "GridBased", "Euclidean"] | None = None
    efficiency_scale: Annotated[float, Meta(gt=0, le=1e30)] | None = None

    def apply(self, file: LogicFile) -> Header:
        header = file.header
        for field, stated in (("cu_count", self.cu_count), ("is_apu", self.apu)):
            value, own = None if stated == "any" else stated, getattr(header, field)
            if stated is not None and own not in (None, value):
                raise InputError(
                    f"{file.location}: its header has {_SETTING_FOR[field]} {own}, but its source states {stated}. "
                    "Correct the setting, or give the file a source of its own."
                )
            if stated is not None:
                header = replace(header, **{field: value})
        if self.chip_ids is not None and header.chip_ids:
            header = replace(header, devices=tuple(f"Device {chip.lower()}" for chip in self.chip_ids))
        if self.kind and header.kind in TABLE_KINDS and header.kind != "Range":
            header = replace(header, kind=self.kind)
        return header

    def without_effect(self, headers: Sequence[Header]) -> list[str]:
        """A sentence on each setting that applies to none of a source's partials."""
        notes = []
        if headers and self.chip_ids is not None and not any(header.chip_ids for header in headers):
            notes.append("chip_ids has no effect, since the runtime does not select these partials by chip id.")
        if headers and self.kind and not any(header.kind == self.kind for header in headers):
            notes.append(f"kind has no effect, since these partials are {headers[0].kind} logic.")
        return notes


class Incoming(Struct, frozen=True):
    """A partial on disk. Its file has the header that its source's settings give it."""

    file: LogicFile
    settings: SourceSettings

    @classmethod
    def of(cls, file: LogicFile, settings: SourceSettings) -> "Incoming":
        return cls(replace(file, header=settings.apply(file)), settings)


class Pair(Struct, frozen=True):
    path: str  # in the base tree
    base: LogicFile | None
    partials: list[Incoming]

    @property
    def header(self) -> Header:
        return (self.base or self.partials[0].file).header

    @property
    def size(self) -> int:
        return sum(each.file.size for each in self.partials) + (self.base.size if self.base else 0)


def header_key(header: Header) -> tuple[Any, ...]:
    """Equal for files that hold tuning of the same calls on the same hardware."""
    return (*(getattr(header, field) for field in _SELECTORS), problem_key(header.problem, header.dialect))


def header_differences(first: Header, second: Header) -> dict[str, tuple[Any, Any]]:
    differences = {field: (getattr(first, field), getattr(second, field)) for field in _SELECTORS}
    differences = {field: values for field, values in differences.items() if values[0] != values[1]}
    return differences | problem_differences(first.problem, second.problem, second.dialect)


def folder_kind(name: str) -> str | None:
    """The kind of logic that a folder's name stands for."""
    return _KIND_FOLDERS.get(name.lower())


def pair(
    base: Sequence[LogicFile], partials: Sequence[Incoming], other_paths: Collection[str] = ()
) -> tuple[list[Pair], dict[str, list[str]]]:
    """The files to merge, in order of path, and the faults of each partial (by its path) that has no place.

    `other_paths` are the base's files that are not readable logic. A new file must not take their place.
    """
    by_key, by_name = defaultdict(list), defaultdict(list)
    for file in base:
        by_key[header_key(file.header)].append(file)
        by_name[_yaml_name(file.path)].append(file)
    pairs: dict[str, Pair] = {}
    homeless = defaultdict(list)
    faults: dict[str, list[str]] = {}
    for partial in partials:
        file = partial.file
        try:
            if candidates := by_key.get(header_key(file.header)):
                owner = _closest(file, candidates)
                pairs.setdefault(owner.path, Pair(owner.path, owner, [])).partials.append(partial)
            else:
                _require_stated_hardware(partial, by_name[_yaml_name(file.path)])
                _require_same_dialect(file, base)
                homeless[header_key(file.header)].append(partial)
        except InputError as error:
            faults[file.path] = list(error.faults)
    taken = {file.path.lower(): file for file in base}
    for path, group in sorted(((_new_path(group, base), group) for group in homeless.values()), key=_by_path):
        if other := taken.get(path.lower()):
            faults |= {partial.file.path: [_path_taken(partial.file, path, other)] for partial in group}
        elif blocked := [other for other in other_paths if posixpath.basename(other) == posixpath.basename(path)]:
            fault = f"may belong to {blocked[0]}, which is not readable logic. Mend that file first."
            faults |= {partial.file.path: [f"{partial.file.location}: {fault}"] for partial in group}
        else:
            taken[path.lower()] = group[0].file
            pairs[path] = Pair(path, None, group)
    return [pairs[path] for path in sorted(pairs)], faults


def _by_path(entry: tuple[str, list[Incoming]]) -> tuple[str, str]:
    return entry[0], min(partial.file.digest for partial in entry[1])


def _closest(partial: LogicFile, candidates: list[LogicFile]) -> LogicFile:
    name, *folders = reversed(partial.path.split("/"))

    def likeness(file: LogicFile) -> tuple[bool, int, bool]:
        own_name, *own_folders = reversed(file.path.split("/"))
        shared = len(posixpath.commonprefix([folders, own_folders]))
        return _yaml_name(own_name) == _yaml_name(name), shared, own_folders == folders

    best = max(map(likeness, candidates))
    closest = [file for file in candidates if likeness(file) == best]
    if len(closest) > 1:
        raise InputError(
            f"{partial.location}: fits {len(closest)} base files with the same header "
            f"({', '.join(file.path for file in closest[:4])}). Give it the name and the folder of the one it is for."
        )
    return closest[0]


def _require_stated_hardware(partial: Incoming, namesakes: list[LogicFile]) -> None:
    for other in namesakes:
        differences = header_differences(partial.file.header, other.header)
        unstated = [
            _SETTING_FOR[f]
            for f in differences
            if f in _SETTING_FOR and getattr(partial.settings, _SETTING_FOR[f]) is None
        ]
        if unstated and differences.keys() <= _SETTING_FOR.keys():
            raise InputError(
                f"{partial.file.location}: differs from {other.path} only in its hardware ({describe(differences)}). "
                f"State {' and '.join(unstated)} for its source (the option --{unstated[0].replace('_', '-')}): "
                "the base's value to merge it there, or its own (`any` for none) to make it a new file."
            )


def _require_same_dialect(partial: LogicFile, base: Sequence[LogicFile]) -> None:
    if base and all(file.header.dialect != partial.header.dialect for file in base):
        raise InputError(
            f"{partial.location}: is {partial.header.dialect} logic, and the base is {base[0].header.dialect} logic. "
            "Merge it into the tree of its own library."
        )


def _path_taken(partial: LogicFile, path: str, other: LogicFile) -> str:
    return (
        f"{partial.location}: belongs to no base file, and its place {path} is taken by a file with another header "
        f"({describe(header_differences(partial.header, other.header))}). If the two are meant to be merged, correct "
        "the header or state `kind` for its source; if not, rename the partial."
    )


def _yaml_name(path: str) -> str:
    """The name of a partial in a tree. Upstream's build reads only files that end in .yaml."""
    return posixpath.splitext(posixpath.basename(path))[0] + ".yaml"


def _new_path(group: list[Incoming], base: Sequence[LogicFile]) -> str:
    name = min(_yaml_name(partial.file.path) for partial in group)
    return posixpath.join(_folder_for(group[0].file.header, min(p.file.header.schedule for p in group), base), name)


def _folder_for(header: Header, schedule: str, base: Sequence[LogicFile]) -> str:
    """Where the base keeps such files, or would."""
    if base and not any("/" in file.path for file in base):
        return ""

    def usual_folder(*fields: str) -> str | None:
        alike = (file for file in base if all(getattr(file.header, f) == getattr(header, f) for f in fields))
        counts = Counter(posixpath.dirname(file.path) for file in alike)
        # A folder named for another kind is no place for a new file, even if the base has strays there.
        fits = {folder: folder_kind(posixpath.basename(folder)) in (None, header.kind) for folder in counts}
        return min(counts, key=lambda folder: (not fits[folder], -counts[folder], folder), default=None)

    hardware = ("architecture", *_HARDWARE_DETAILS)
    for fields in ((*hardware, "kind", "metric", "fp16_alt"), (*hardware, "kind", "metric")):
        folder = usual_folder(*fields)
        if folder is not None and folder_kind(posixpath.basename(folder)) in (None, header.kind):
            return folder
    folder = usual_folder(*hardware, "metric")
    if folder is None:
        folder = usual_folder(*hardware)
    if folder is None:
        details = (
            f"_{header.cu_count}cu" * bool(header.cu_count) + {None: "", True: "_apu", False: "_xpu"}[header.is_apu]
        )
        details += f"_id{header.chip_ids[-1]}" if header.chip_ids and "75a0" not in header.chip_ids else ""
        is_plain_name = header.dialect == "tensile" and schedule.isalnum()  # it is the file's own text
        folder = (schedule if is_plain_name else header.architecture) + details
    elif folder_kind(posixpath.basename(folder)):
        folder = posixpath.dirname(folder)
    if header.metric != DEFAULT_METRIC and header.metric.isalnum():
        return posixpath.join(folder, header.metric.removeprefix("Experimental"))
    if header.dialect == "tensile":
        return folder if header.kind == "Euclidean" else posixpath.join(folder, header.kind.lower())
    return posixpath.join(folder, "Origami" if header.kind == "Prediction" else header.kind)
