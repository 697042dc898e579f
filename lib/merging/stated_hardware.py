"""The hardware that a partial is for. Tuning runs do not record it, so its source or its path may have to state it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from tunemerge.gemm.problem import problem_key
from tunemerge.logic.headers import HARDWARE_DETAILS, header_key
from tunemerge.logic.model import Header
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.folders import Folders, cu_count_in, yaml_name
from tunemerge.merging.source import ANY, SETTING_FOR, Incoming
from tunemerge.util.errors import InputError

_Stated = dict[str, Any]  # the details of the hardware that are known, by their fields in a header
_UNSET = (None, ())


class BaseHardware:
    """For which hardware the base has each problem, and which hardware its folders stand for."""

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
        """`chip_ids: any` has given the partial the fallback chip. A base file that names no chip is plainer still."""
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
    """AMD's folders for 104 CUs also hold a few files for any count, which are no example for a new file."""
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
        f"{partial.location}: does not state its hardware, and the base tells {header.architecture} logic like it "
        f"apart by {' and '.join(settings)}.{placeholders} Give its source the hardware that it was tuned for: "
        f"{'; '.join(choices)}. Other values make a new file."
    )


def _spell(value: int | bool | tuple[str, ...] | None) -> str:
    if value in _UNSET:
        return ANY
    return ",".join(value) if isinstance(value, tuple) else str(value).lower()


def _as_settings(settings: Sequence[str], values: Sequence[str]) -> str:
    """As a config has them, and as options."""
    keys, options = [], []
    for setting, value in zip(settings, values, strict=True):
        is_list = setting == "chip_ids" and value != ANY
        keys.append(f"{setting}: [{value.replace(',', ', ')}]" if is_list else f"{setting}: {value}")
        options.append(f"--{setting.replace('_', '-')} {value}")
    return f"`{', '.join(keys)}` ({' '.join(options)})"
