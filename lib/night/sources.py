"""Finding the partial results that a list of folders and globs stands for."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from tunemerge.logic.tree import is_folded_copy, is_json_logic, is_other_stage, is_surely_logic
from tunemerge.release.output import is_made_by_a_night
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError, describe_os_error
from tunemerge.util.wording import listed

_WILDCARD = re.compile(r"[*?[]")
_NAMES_SHOWN = 5


class Found(NamedTuple):
    label: str  # its path below the folder that holds all sources, so that it is the same wherever they lie
    location: str  # as its source spells it
    source: int  # its number in the list


class Sources(NamedTuple):
    files: list[Found]
    notes: list[str]
    folders: list[str]  # or files: what the sources match
    anchors: list[str]  # for each source, the folder in which it lies

    def faults_with_base(self, base: str) -> list[str]:
        """A fault for each source inside the base, whose partials would be merged into themselves."""
        return [
            f"{match}: lies inside the base {base}, so it counts as part of it. Keep partials outside the base."
            for match in self.folders
            if files.is_inside(match, base) and not files.is_inside(base, match)
        ]


def find_partials(
    patterns: Sequence[str],
    faults: Faults,
    is_left_out: Callable[[str], bool],
    is_also_wanted: Callable[[str], bool] = lambda location: False,
) -> Sources:
    """Finds the files of all sources. One that several sources hold belongs to the narrowest.

    A folder that `is_left_out`, such as the base or a release of the output, counts only if a source spells its name.
    `is_also_wanted` is asked about each file that is not named as logic.
    """
    search = _SourceWalk(is_left_out, is_also_wanted)
    matches: list[tuple[str, int]] = []
    anchors, notes = [], []
    for number, pattern in enumerate(map(os.path.expanduser, patterns)):
        with faults.collect():
            anchor, own = search.expand(pattern)
            anchors.append(os.path.normpath(anchor))
            matches += [(match, number) for match in own]
    root = os.path.commonpath(list(map(os.path.abspath, anchors))) if anchors else ""

    def label(location: str) -> str:
        return os.path.relpath(location, root)

    found: dict[str, Found] = {}
    for match, number in sorted(matches, key=lambda entry: _narrowest_first(entry[0])):
        with faults.collect():
            for location in search.files_in(match):
                found.setdefault(os.path.realpath(location), Found(label(location), location, number))
    for reason, locations in sorted(search.passed_over.items()):
        notes.append(f"Passed over {reason}: {listed(sorted(map(label, locations)), _NAMES_SHOWN)}.")
    partials = sorted(found.values())
    folders = [match for match, _ in matches]
    if not faults.messages:
        notes += _notes_on_missing_results(folders, partials, root)
    return Sources(partials, notes, folders, anchors)


def _narrowest_first(path: str) -> tuple[int, str]:
    return -len(os.path.abspath(path)), os.path.abspath(path)


class _SourceWalk:
    """A search for the patterns. The `glob` module would take a folder that it cannot read for an empty one."""

    def __init__(self, is_left_out: Callable[[str], bool], is_also_wanted: Callable[[str], bool]) -> None:
        self._is_left_out, self._is_also_wanted = is_left_out, is_also_wanted
        self.passed_over: dict[str, set[str]] = {}

    def expand(self, pattern: str) -> tuple[str, list[str]]:
        """The folder in which a source lies, and what it matches."""
        if os.path.exists(pattern):
            return pattern if os.path.isdir(pattern) else os.path.dirname(pattern), [os.path.normpath(pattern)]
        if not _WILDCARD.search(pattern):
            raise InputError(f"{pattern}: no such folder or file of partial results. Check the path.")
        anchor = os.path.dirname(_WILDCARD.split(pattern)[0])
        parts = Path(pattern[len(anchor) :].lstrip(os.sep)).parts
        try:
            matches = sorted({os.path.normpath(match) for match in self._match(anchor or ".", parts, frozenset())})
        except OSError as error:
            raise InputError(describe_os_error(error)) from None
        if "Final" not in parts:
            matches = [each for each in matches if not any(map(is_folded_copy, (Path(each), Path(each).parent)))]
        return anchor, [each for each in matches if os.path.isdir(each) or self._may_be_partial(each)]

    def _match(self, path: str, parts: Sequence[str], ancestors: frozenset[str]) -> Iterator[str]:
        try:
            os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            if os.path.islink(path):
                self._pass_over("links that lead nowhere", path)
            return
        if not parts:
            yield path
        elif not _WILDCARD.search(parts[0]):
            yield from self._match(os.path.join(path, parts[0]), parts[1:], ancestors)
        elif parts[0] != "**":
            for entry in self._entries(path, parts[0]):
                yield from self._match(entry, parts[1:], ancestors)
        elif os.path.isdir(path) and (real := os.path.realpath(path)) not in ancestors:
            yield from self._match(path, parts[1:], ancestors)
            for entry in self._entries(path, "*"):
                if not self._is_another_nights(entry):
                    yield from self._match(entry, parts, ancestors | {real})

    def _entries(self, folder: str, pattern: str) -> Iterator[str]:
        with suppress(NotADirectoryError):
            for name in os.listdir(folder):
                is_wanted = fnmatchcase(name, pattern) and (not files.is_hidden(name) or files.is_hidden(pattern))
                if is_wanted and not self._is_left_out(path := os.path.join(folder, name)):
                    yield path

    def files_in(self, match: str) -> list[str]:
        if not os.path.isdir(match):
            return [match]
        found = (os.path.normpath(entry.path) for _, entry in files.walk(match, self._is_skipped))
        return sorted(filter(self._may_be_partial, found))

    def _is_skipped(self, entry: os.DirEntry[str]) -> bool:
        if files.is_hidden(entry.name) or is_other_stage(entry.name):
            return True
        if not entry.is_dir():
            return False
        return is_folded_copy(Path(entry.path)) or self._is_left_out(entry.path) or self._is_another_nights(entry.path)

    def _is_another_nights(self, folder: str) -> bool:
        if is_made := is_made_by_a_night(folder):
            self._pass_over("releases and work folders of tunemerge", folder)
        return is_made

    def _may_be_partial(self, location: str) -> bool:
        if files.is_yaml(location) or is_json_logic(location) or self._is_also_wanted(location):
            return os.path.isfile(location) or not os.path.exists(location)  # a broken link must be reported
        if not os.path.exists(location):
            self._pass_over("links that lead nowhere", location)
        elif is_surely_logic(location):
            self._pass_over("files in 3_LibraryLogic that are neither .yaml nor .json", location)
        return False

    def _pass_over(self, reason: str, location: str) -> None:
        self.passed_over.setdefault(reason, set()).add(os.path.normpath(location))


def _notes_on_missing_results(folders: Iterable[str], partials: Sequence[Found], root: str) -> list[str]:
    """Notes on the tasks that a cluster run lists in Tasks/, and that returned no logic under Results/."""
    given = [Path(os.path.abspath(folder)) for folder in folders]
    parents = {parent for partial in partials for parent in Path(root, partial.label).parents}
    runs = {*given, *(folder.parent for folder in {*given, *parents} if folder.name in ("Results", "Tasks"))}
    notes = []
    for run in sorted(runs):
        entries = [each for each in (run / "Tasks").glob("[!.]*") if each.is_dir() or files.is_yaml(each.name)]
        tasks = {each.name if each.is_dir() else each.stem for each in entries}
        silent = sorted(task for task in tasks if not _has_logic(run / "Results" / task))
        if silent:
            where = os.path.relpath(run / "Tasks", root).removeprefix("../")
            notes.append(f"{len(silent)} of {len(tasks)} tasks in {where} returned no logic: {', '.join(silent)}.")
    return notes


def _has_logic(task: Path) -> bool:
    return any(files.is_yaml(path.name) or is_json_logic(str(path)) for path in task.glob("3_LibraryLogic/*"))
