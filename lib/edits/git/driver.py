"""The merge driver. To rule 10, git's "ours" is the base and its "theirs" is the edit."""

from collections.abc import Callable
from contextlib import suppress
from operator import call
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.edits.conflicts import OnConflict, ThreeVersions
from tunemerge.edits.entries import contested
from tunemerge.edits.file import Edited, have_same_content, merge_additions, merge_versions
from tunemerge.edits.git import markers
from tunemerge.edits.git.repository import Repository, looks_like_logic
from tunemerge.gemm.kind import TABLE_KINDS
from tunemerge.logic.edit import edit_solution, renumber
from tunemerge.logic.headers import header_differences
from tunemerge.logic.kernels import first_positions, kernels_of
from tunemerge.logic.model import Logic
from tunemerge.logic.text.read import loads
from tunemerge.logic.text.write import dumps
from tunemerge.merging.evidence import MergeSettings, Policy
from tunemerge.util.cache import Cache
from tunemerge.util.errors import Faults, InputError

_SIDES: dict[str, OnConflict] = {"stop": "stop", "ours": "base", "base": "base", "theirs": "edited", "edited": "edited"}
_POLICIES: dict[str, Policy] = {"winner": "winner", "forced": "forced"}
Readers = ThreeVersions[Callable[[], bytes]]  # three large files are not held at once


class DriverSettings(NamedTuple):
    settings: MergeSettings
    on_conflict: OnConflict
    cache: Cache | None = None

    @classmethod
    def of(cls, repository: Repository) -> "DriverSettings":
        """Reads git's config, which `git -c` reaches too."""
        listing = repository.attempt("config", "--null", "--get-regexp", r"^tunemerge\.").stdout.decode(
            errors="replace"
        )
        given = dict(entry.lower().partition("\n")[::2] for entry in listing.split("\0") if entry)
        side, policy = given.pop("tunemerge.onconflict", "stop"), given.pop("tunemerge.policy", "winner")
        if side not in _SIDES or policy not in _POLICIES or given:
            wrong = next(iter(given), side if side not in _SIDES else policy)
            raise InputError(
                f"git's config has {wrong!r}, which is not understood. Set tunemerge.onConflict to stop, ours or "
                "theirs, and tunemerge.policy to winner or forced."
            )
        return cls(MergeSettings(policy=_POLICIES[policy]), _SIDES[side])


class DriverResult(NamedTuple):
    data: bytes
    is_clean: bool
    faults: tuple[str, ...] = ()  # why a version cannot be read
    conflicts: tuple[str, ...] = ()  # also those that were settled
    notes: tuple[str, ...] = ()


def merge(readers: Readers, path: str, choices: DriverSettings, marker_size: int) -> DriverResult:
    """Merges git's three versions of a file. An empty ancestor is git's word for a file that both sides added."""
    faults = Faults()
    logics = []
    for read, name in zip(readers, ThreeVersions("ours", "theirs", "the common ancestor"), strict=True):
        text = read()
        with faults.collect():
            if text or name != "the common ancestor":
                logics.append(
                    replace(loads(text, f"{path} ({name})", allow_retired=True, cache=choices.cache), path=path)
                )
        del text
    if faults.messages:
        texts = readers.map(call)
        by_lines = markers.merge_text(texts, marker_size)
        if any(map(looks_like_logic, texts)):
            return DriverResult(by_lines.data, False, tuple(faults.messages))
        return DriverResult(*by_lines)
    result = _merge(logics, choices.settings, choices.on_conflict)
    conflicts = tuple(map(str, result.conflicts))
    notes = tuple(f"{path}: {line}" for line in contested(result.ledger))
    if conflicts and choices.on_conflict == "stop":
        theirs = _merge(logics, choices.settings, "edited").logic
        return DriverResult(
            _with_markers(result.logic, theirs, marker_size), False, (), conflicts, (*notes, *result.notes)
        )
    needs_lines = result.lost_comments or result.logic is logics[0]
    if needs_lines and (data := _by_lines_if_alike(readers, result.logic, choices.cache)):
        return DriverResult(data, True, (), conflicts, notes)
    return DriverResult(dumps(result.logic), True, (), conflicts, (*notes, *result.notes))


def merge_ancestors(readers: Readers, path: str, choices: DriverSettings, marker_size: int) -> DriverResult:
    """Merges several ancestors into one. Markers would leave it unreadable, so a conflict gives their own ancestor."""
    result = merge(readers, path, choices._replace(on_conflict="stop"), marker_size)
    return DriverResult(readers.old() if result.conflicts else result.data, result.is_clean)


def _merge(logics: list[Logic], settings: MergeSettings, on_conflict: OnConflict) -> Edited:
    if len(logics) == 2:
        return merge_additions(logics[0], logics[1], settings, on_conflict, "theirs")
    return merge_versions(ThreeVersions(*logics), settings, on_conflict, "theirs")


def _by_lines_if_alike(readers: Readers, merged: Logic, cache: Cache | None) -> bytes | None:
    """Git's own result, if it is the right one. It keeps changes of comments and layout."""
    by_lines = markers.merge_text(readers.map(call), markers.USUAL_SIZE)
    with suppress(InputError):
        if by_lines.is_clean and have_same_content(loads(by_lines.data, allow_retired=True, cache=cache), merged):
            return by_lines.data
    return None


def _with_markers(ours: Logic, theirs: Logic, marker_size: int) -> bytes:
    """The text with conflict markers.

    Both get one list of solutions, so that a row points at its kernel whichever side of each conflict is kept.
    """
    if ours.header.kind not in TABLE_KINDS or header_differences(ours.header, theirs.header):
        return markers.marked_as_one(dumps(ours), dumps(theirs), marker_size)
    solutions, places = list(ours.solutions), first_positions(kernels_of(ours))
    for kernel in kernels_of(theirs):
        if kernel.fingerprint not in places:
            places[kernel.fingerprint] = len(solutions)
            solutions.append(edit_solution(kernel.solution, {"SolutionIndex": len(solutions)}))
    sides = (renumber(side, [places[kernel.fingerprint] for kernel in kernels_of(side)]) for side in (ours, theirs))
    first, second = (dumps(replace(side, solutions=tuple(solutions))) for side in sides)
    return markers.marked(first, second, marker_size)
