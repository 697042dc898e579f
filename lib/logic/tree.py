"""A tree of logic files, known by their headers and digests without holding their contents."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from tunemerge.gemm.hardware import architectures_in
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.text.read import loads, peek
from tunemerge.util import files
from tunemerge.util.cache import Cache, Key
from tunemerge.util.digests import Digests, File
from tunemerge.util.errors import Faults, InputError, UnknownKindError
from tunemerge.util.parallel import run_each
from tunemerge.util.wording import listed

# Where Tensile keeps YAML that is not logic.
_OTHER_STAGES = frozenset({"0_Build", "1_BenchmarkProblems", "2_BenchmarkData", "4_LibraryClient"})
_SURELY_LOGIC = re.compile(r"(^|/)3_LibraryLogic/")
UnknownKinds = dict[str, str]  # the path of each file of a kind that we cannot read, and the message that says so
_HEADER_BYTES = 1000  # the architecture comes first or third in a logic file, however it is saved


class _NamedFile(File, frozen=True, kw_only=True):
    alias: str = ""  # what messages call it in place of its location

    @property
    def name(self) -> str:
        return self.alias or self.location


class LogicFile(_NamedFile, frozen=True):
    header: Header

    def load(self, cache: Cache | None = None, *, allow_retired: bool = False) -> Logic:
        return loads(self.read(), self.name, allow_retired=allow_retired, cache=cache, digest=self.digest)


class HeaderKey(Key, frozen=True):
    digest: str


def list_yaml(root: str | Path) -> dict[str, str]:
    """The files under a folder that may be logic, as relative path -> path. What is named outright counts."""
    found = files.list_files(root, lambda name: files.is_hidden(name) or is_other_stage(name))
    if os.path.isfile(root):
        return found
    return {
        name: path
        for name, path in found.items()
        if files.is_yaml(name) and not ("/" in name and is_folded_copy(Path(path).parent))
    }


def cache_for(root: str | Path) -> Cache | None:
    """The commands' cache, if a tree or a file is large enough to gain by it."""
    with suppress(InputError):  # which its scan reports
        return Cache.for_inputs(list_yaml(root).values())
    return None


def is_other_stage(name: str) -> bool:
    return name in _OTHER_STAGES


def is_surely_logic(location: str) -> bool:
    return bool(_SURELY_LOGIC.search(location))


def is_json_logic(location: str) -> bool:
    """Whether a file is logic in JSON, which TensileLite writes under `LogicFormat: json`.

    Other JSON is not opened, since it may be any log.
    """
    return location.lower().endswith(".json") and (is_surely_logic(location) or "Cijk_" in os.path.basename(location))


def is_named_as_logic(location: str) -> bool:
    return files.is_yaml(location) or location.lower().endswith(".json")


def notes_on_json(paths: Iterable[str]) -> list[str]:
    """A note on the files of a logic tree that are logic in JSON, if there are any."""
    if found := sorted(filter(is_json_logic, paths)):
        return [f"Passed over logic in JSON, as upstream's build does: {listed(found, 5)}. Merge it in as a partial."]
    return []


def named_architectures(file: File) -> set[str]:
    """What the start of a file says of its architecture, for a file that is too damaged to have a header."""
    with open(file.location, "rb") as stream:
        whole_lines = stream.read(_HEADER_BYTES).rpartition(b"\n")[0]  # the last may end within a name
    return set(architectures_in(whole_lines.decode("latin-1")))


def may_be_logic(path: str) -> bool:
    """Whether a path within a tree may be logic. Hidden files are version control's or an editor's."""
    return files.is_yaml(path) and not any(map(files.is_hidden, path.split("/")))


def is_folded_copy(folder: Path) -> bool:
    """Whether this is Results/Final, into which Tensile's cluster driver folds its tasks' files of all types."""
    return folder.parts[-2:] == ("Results", "Final") and any(folder.parent.glob("*/3_LibraryLogic"))


def identify(
    file: File, cache: Cache | None, data: bytes | None = None, *, allow_retired: bool = False, alias: str = ""
) -> LogicFile | None:
    """The file with its header, or None if it is YAML of another sort, such as a tuning config."""
    key = HeaderKey(file.digest)
    header = cache.get(key, Header) if cache else None
    if header is None:
        data = file.read() if data is None else data
        header = peek(data, alias or file.location, allow_retired=allow_retired)
        if header is None:
            if is_surely_logic(file.location):
                loads(data, alias or file.location)  # raises, and says what is wrong
            return None
        if cache and not allow_retired:
            cache.put(key, header)
    return LogicFile(file.path, file.location, file.digest, file.size, header, alias=alias)


def scan(
    root: str | Path,
    faults: Faults,
    cache: Cache | None = None,
    *,
    allow_retired: bool = False,
    unknown: UnknownKinds | None = None,
) -> list[LogicFile]:
    """The logic files under a folder, in order of path.

    Files that cannot be read go to `faults`. Those of an unknown kind go to `unknown` instead, if the caller gives it.
    """
    logic_files = scan_files(list_yaml(root), faults, cache, allow_retired=allow_retired, unknown=unknown)
    if os.path.isfile(root) and not logic_files and not faults.messages:
        faults.messages.append(f"{root}: is not a logic file. Give a file from a tuning run's 3_LibraryLogic folder.")
    return logic_files


def scan_files(
    locations: Mapping[str, str],
    faults: Faults,
    cache: Cache | None = None,
    *,
    allow_retired: bool = False,
    unknown: UnknownKinds | None = None,
) -> list[LogicFile]:
    digests = Digests(cache, "\n".join(map(ascii, map(os.path.abspath, locations.values())))) if cache else None
    known = digests.unchanged(locations) if digests else {}
    entries = [(path, location, known.get(path)) for path, location in locations.items()]
    size = sum(os.path.getsize(location) for _, location, file in entries if not file and os.path.exists(location))
    results = run_each(partial(_scan_one, cache, allow_retired), entries, size // 8, "scanning", faults)
    found = {path: result for (path, _, _), result in results}
    logic_files = [result for result in found.values() if isinstance(result, LogicFile)]
    if digests:
        for file in logic_files:
            digests.learn(file)
        digests.save()
    of_unknown_kinds = {path: result for path, result in found.items() if isinstance(result, str)}
    if unknown is not None and logic_files:
        unknown |= of_unknown_kinds
    else:  # which is also right where there is nothing to go on with
        faults.messages += of_unknown_kinds.values()
    return logic_files


def scan_some(
    root: str | Path, faults: Faults, cache: Cache | None = None, *, unknown: UnknownKinds | None = None
) -> list[LogicFile]:
    """The result of `scan`, where a folder without logic is a mistake."""
    known = len(faults.messages)
    found = scan(root, faults, cache, unknown=unknown)
    if not found and len(faults.messages) == known:
        raise InputError(f"{root}: holds no logic files (*.yaml). Check the path.")
    return found


def _scan_one(cache: Cache | None, allow_retired: bool, entry: tuple[str, str, File | None]) -> LogicFile | str | None:
    """The result of `identify`, or the message on a file of an unknown kind."""
    path, location, file = entry
    data = None
    if file is None:
        data = files.read_bytes(location)
        file = File(path, location, files.digest(data), len(data))
    try:
        return identify(file, cache, data, allow_retired=allow_retired)
    except UnknownKindError as error:
        return str(error)
