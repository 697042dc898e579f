"""The rules `copy_base` and `logic`: the whole merged tree in one folder."""

import os
from collections.abc import Collection
from pathlib import Path

from tunemerge.night.job import take_over
from tunemerge.night.plan import Night
from tunemerge.night.state import Build
from tunemerge.release.sharing import LOGIC, Inspection
from tunemerge.util.digests import File
from tunemerge.util.errors import InputError

_NEVER_SKIPPED = "`on_bad_input` skips no file of the base, edited or not, since the library would lack its kernels."


def copy_files(night: Night, tree: Collection[File], folder: Path) -> dict[str, str]:
    """Copies files, but shares each that the current release has, and returns their digests.

    Each copy is checked against its digest, so a release never mixes two versions of an input.
    """
    current = Inspection.load(night.folder)
    for parent in {"", *(os.path.dirname(file.path) for file in tree)}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    digests = {}
    for file in tree:
        target = folder / file.path
        if not current.share(f"{LOGIC}/{file.path}", file.digest, target):
            file.copy_to(target)
        digests[file.path] = file.digest
    return digests


def assemble_logic(night: Night, build: Build, base_copy: str, base_listing: str, folder: Path) -> dict[str, str]:
    """Lays the changed files over the base.

    Bad input ends the night here, once all the stages that read it have had their say.
    """
    remarks, skips = build.remarks, night.config.on_bad_input == "skip"
    if faults := remarks.blocking(night):
        if skips and remarks.bad_base:
            faults.append(_NEVER_SKIPPED)
        if night.publishes_faults and (remarks.bad_base or (remarks.bad_input and not skips)):
            folders = ", ".join([night.config.base, *night.source_folders])
            faults.append(f"Those files are named by their paths below {folders}.")
        raise InputError(*faults)
    changed = copy_files(night, [item.file for item in build.items if item.file and item.is_changed], folder)
    outdated = {item.path for item in build.items if item.is_changed}
    return take_over(base_copy, base_listing, folder, but=outdated) | changed
