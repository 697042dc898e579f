"""What a source states about its partials. Tuning runs do not record their hardware, so a source must."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from tunemerge.gemm.hardware import FALLBACK_CHIP, REAL_CHIP_IDS, device_name, is_selected_by_chip, plain_chip_id
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.gemm.problem import problem_key
from tunemerge.logic.headers import HARDWARE_DETAILS, header_key
from tunemerge.logic.model import Header
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.evidence import Policy
from tunemerge.merging.folders import Folders, cu_count_in, folders_of, yaml_name
from tunemerge.util.errors import InputError
from tunemerge.util.unused import Unused

ANY = "any"
# The setting that states each field of a header.
SETTING_FOR = {"cu_count": "cu_count", "is_apu": "apu", "real_chips": "chip_ids"}
_Stated = dict[str, Any]  # the details of the hardware that are known, by their fields in a header
_UNSET = (None, ())


class SourceSettings(Struct, frozen=True, kw_only=True):
    """What the headers of a source's partials fail to say. `any` states that they are for no particular hardware."""

    cu_count: Annotated[int, Meta(gt=0)] | Literal["any"] | None = None
    apu: bool | Literal["any"] | None = None
    chip_ids: tuple[str, ...] | None = None
    kind: Literal["Equality", "GridBased", "Euclidean"] | None = None
    efficiency_scale: Annotated[float, Meta(gt=0, le=1e30)] | None = None
    policy: Policy | None = None

    @property
    def is_for_any_chip(self) -> bool:
        return [chip.lower() for chip in self.chip_ids or ()] == [ANY]

    def faults(self) -> list[str]:
        """What is wrong with the settings themselves, whatever the partials."""
        if self.chip_ids is None or self.is_for_any_chip:
            return []
        unknown = [chip for chip in self.chip_ids if plain_chip_id(chip) not in REAL_CHIP_IDS]
        if self.chip_ids and not unknown:
            return []
        fault = f"has {', '.join(unknown)}, which no gfx950 chip has" if unknown else "is empty"
        return [f"chip_ids {fault}. Write some of {', '.join(REAL_CHIP_IDS)}, or `any` alone."]

    def apply(self, file: LogicFile) -> Header:
        header = file.header
        for field, stated in (("cu_count", self.cu_count), ("is_apu", self.apu)):
            value, own = None if stated == ANY else stated, getattr(header, field)
            if stated is not None and own not in (None, value):
                raise InputError(
                    f"{file.name}: its header has {SETTING_FOR[field]} {own}, but its source states {stated}. "
                    "Correct the setting, or give the file a source of its own."
                )
            if stated is not None:
                header = replace(header, **{field: value})
        if self.chip_ids is not None and is_selected_by_chip(header.architecture):
            chips = (f"{FALLBACK_CHIP:x}",) if self.is_for_any_chip else self.chip_ids
            header = replace(header, devices=tuple(map(device_name, chips)))
        if self.kind and header.kind in TABLE_KINDS and header.kind != Kind.RANGE:
            header = replace(header, kind=Kind(self.kind))
        return header

    def without_effect(self, headers: Sequence[Header]) -> list[str]:
        """A sentence on each setting that applies to none of a source's partials."""
        if not headers:
            return []
        by_chip = any(is_selected_by_chip(header.architecture) for header in headers)
        has_no_such_kind = self.kind and not any(header.kind == self.kind for header in headers)
        return [
            *Unused.NO_CHIP_IDS.notes({"chip_ids": self.chip_ids is not None and not by_chip}, "these partials"),
            *Unused.OTHER_KIND.notes({"kind": has_no_such_kind}, headers[0].kind),
        ]


class Incoming(Struct, frozen=True):
    """A partial on disk. Its file has the header that its source's settings give it."""

    file: LogicFile
    settings: SourceSettings
    folders: tuple[str, ...] = ()  # those that its path ends in, as its source spells them

    @classmethod
    def of(cls, file: LogicFile, settings: SourceSettings, folders: tuple[str, ...] | None = None) -> "Incoming":
        folders = folders_of(file.location) if folders is None else folders
        return cls(replace(file, header=settings.apply(file)), settings, folders)


class BaseHardware:
    """The hardware for which the base has each problem, and which its folders stand for."""

    def __init__(self, base: Sequence[LogicFile]) -> None:
        self.folders = Folders(base)
        self._by_architecture: dict[str, list[LogicFile]] = defaultdict(list)
        self._by_problem: dict[Hashable, list[LogicFile]] = defaultdict(list)
        for file in base:
            self._by_architecture[file.header.architecture].append(file)
            self._by_problem[_problem(file.header)].append(file)

    def settle(self, partial: Incoming) -> Incoming:
        """The partial with its whole hardware in its header. Raises `InputError` where that would be a guess."""
        partial = self._with_plain_chips(partial)
        stated = _stated_by(partial)
        header = partial.file.header
        if examples := self._examples(partial, stated):
            shared = [field for field in HARDWARE_DETAILS if len(_values(examples, field)) == 1]
            header = _with_details(header, examples[0].header, [field for field in shared if field not in stated])
            is_plain = header.revision == header.architecture
            if is_plain and examples[0].header.revision != header.revision and len(_values(examples, "revision")) == 1:
                header = replace(header, schedule=examples[0].header.schedule)
            stated |= {field: getattr(header, field) for field in shared}
        partial = replace(partial, file=replace(partial.file, header=header))
        self._require_no_doubt(partial, stated)
        return partial

    def _with_plain_chips(self, partial: Incoming) -> Incoming:
        """The partial with the devices of a base file that names no chip.

        `chip_ids: any` has given the partial the fallback chip. A base file that names no chip is plainer still.
        """
        header = partial.file.header
        if partial.settings.is_for_any_chip and header.real_chips:
            for file in self._by_problem[_problem(header)]:
                if not file.header.real_chips:
                    plain = replace(header, devices=file.header.devices)
                    return replace(partial, file=replace(partial.file, header=plain))
        return partial

    def _examples(self, partial: Incoming, stated: _Stated) -> list[LogicFile]:
        """The base files whose hardware the partial's path points to, less those that contradict what is stated."""
        file = partial.file
        name = yaml_name(file.path)
        same_problem = self._by_problem[_problem(file.header)]
        neighbours = self.folders.neighbours(partial.folders, file.header.architecture)
        namesakes = [other for other in neighbours if yaml_name(other.path) == name]
        # An unchanged copy of a base file is for that file's hardware, wherever it lies.
        originals = [other for other in same_problem if other.digest == file.digest and yaml_name(other.path) == name]
        return _agreeing(namesakes or originals or _without_strays(neighbours), stated)

    def _require_no_doubt(self, partial: Incoming, stated: _Stated) -> None:
        header = partial.file.header
        unstated = [field for field in HARDWARE_DETAILS if field not in stated]
        same_problem = self._by_problem[_problem(header)]
        rivals = _agreeing(same_problem, stated) or same_problem
        if partial.settings.cu_count == ANY and None in _values(rivals, "is_apu"):  # it means the plain file
            unstated = [field for field in unstated if field != "is_apu"]
        if not rivals:
            # Even for a new problem, the runtime tries all logic that names its chip before any that names none.
            rivals = self._by_architecture[header.architecture]
            unstated = [field for field in unstated if field == "real_chips"]
        if in_doubt := [field for field in unstated if _values(rivals, field).difference(_UNSET)]:
            raise InputError(_question(partial.file, in_doubt, rivals))


def _problem(header: Header) -> Hashable:
    return header.dialect, header.architecture, header.revision, problem_key(header.problem, header.dialect)


def _stated_by(partial: Incoming) -> _Stated:
    """What its header or its source states."""
    header = partial.file.header
    return {
        field: getattr(header, field)
        for field in HARDWARE_DETAILS
        if getattr(header, field) not in _UNSET or getattr(partial.settings, SETTING_FOR[field]) is not None
    }


def _values(files: Iterable[LogicFile], field: str) -> set[Any]:
    return {getattr(file.header, field) for file in files}


def _agreeing(files: Iterable[LogicFile], stated: _Stated) -> list[LogicFile]:
    return [file for file in files if all(getattr(file.header, field) == value for field, value in stated.items())]


def _without_strays(files: list[LogicFile]) -> list[LogicFile]:
    """The files without those for any CU count, of which AMD's folders for 104 CUs hold a few."""
    if len({cu_count_in(file.path) for file in files}) > 1:
        return files
    return [file for file in files if file.header.cu_count and file.header.cu_count == cu_count_in(file.path)] or files


def _with_details(header: Header, example: Header, fields: Iterable[str]) -> Header:
    for field in fields:
        if getattr(header, field) != getattr(example, field):
            stored = "devices" if field == "real_chips" else field
            header = replace(header, **{stored: getattr(example, stored)})
    return header


def _question(partial: LogicFile, fields: Sequence[str], rivals: Sequence[LogicFile]) -> str:
    """Names what to write for each hardware of the base, and where the partial would then go."""
    header = partial.header
    places: dict[tuple[str, ...], list[str]] = {}
    for file in sorted(rivals, key=lambda file: (yaml_name(file.path) != yaml_name(partial.path), file.path)):
        owners = places.setdefault(tuple(_spell(getattr(file.header, field)) for field in fields), [])
        if header_key(_with_details(header, file.header, fields)) == header_key(file.header):
            owners.append(file.path)
    places.setdefault((ANY,) * len(fields), [])
    if "real_chips" in fields and not places[(ANY,) * len(fields)]:  # it would only stand for the fallback chip
        del places[(ANY,) * len(fields)]
    settings = [SETTING_FOR[field] for field in fields]
    choices = [
        f"{_as_settings(settings, values)} for {owners[0] if owners else 'a new file'}"
        for values, owners in sorted(places.items())
    ]
    placeholders = ""
    if "real_chips" in fields and header.chip_ids:
        placeholders = f" Its devices ({', '.join(header.chip_ids)}) are no {header.architecture} ids."
    return (
        f"{partial.name}: does not state its hardware, and the base tells {header.architecture} logic like it "
        f"apart by {' and '.join(settings)}.{placeholders} Give its source the hardware that it was tuned for: "
        f"{'; '.join(choices)}. Other values make a new file."
    )


def _spell(value: int | bool | tuple[str, ...] | None) -> str:
    if value in _UNSET:
        return ANY
    return ",".join(value) if isinstance(value, tuple) else str(value).lower()


def _as_settings(settings: Sequence[str], values: Sequence[str]) -> str:
    """The settings as a config has them, and as options."""
    keys, options = [], []
    for setting, value in zip(settings, values, strict=True):
        is_list = setting == "chip_ids" and value != ANY
        keys.append(f"{setting}: [{value.replace(',', ', ')}]" if is_list else f"{setting}: {value}")
        options.append(f"--{setting.replace('_', '-')} {value}")
    return f"`{', '.join(keys)}` ({' '.join(options)})"
