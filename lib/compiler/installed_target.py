"""Telling which target an installed library has, by one of its records."""

import os
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from tunemerge.library import file_names, reader
from tunemerge.targets.base import Target
from tunemerge.targets.names import AUTO
from tunemerge.targets.registry import describe_unknown_record, target_of_record
from tunemerge.util.errors import InputError


def name_for_fitting(name: str, folder: str | Path | None) -> str:
    """What `auto` means where there is a library to fit. Any other name stands."""
    target = installed_target(folder) if folder and name == AUTO else None
    return target.name if target else name


def installed_target(folder: str | Path) -> Target | None:
    """None if no file has any solution."""
    record = sample_record(folder)
    if record is None:
        return None
    if target := target_of_record(record):
        return target
    raise InputError(
        f"{folder}: is a library of {describe_unknown_record(record)}, for which there is no target. "
        "Logic needs one: `tunemerge compile --help` lists them. Results by index and a tuning.csv apply without."
    )


def known_target(folder: str | Path) -> Target | None:
    """None also for a release that has no target."""
    record = sample_record(folder)
    return target_of_record(record) if record else None


def required_target(folder: str | Path) -> Target:
    if target := installed_target(folder):
        return target
    raise InputError(f"{folder}: holds no solutions. Give the folder of a whole build.")


def sample_record(folder: str | Path) -> dict[str, Any] | None:
    """From the smallest file that has solutions."""
    for location in sorted(_may_hold_solutions(folder), key=os.path.getsize):
        library = reader.read_library(location)
        if library.packed:
            return library.solution(min(library.packed))
    return None


def _may_hold_solutions(folder: str | Path) -> list[str]:
    by_stem = {}
    # A compressed file sorts after the plain one of its stem, and hides it, as it does from the runtime.
    for name, location in sorted(reader.list_library(folder).items()):
        if fnmatch(os.path.basename(name), file_names.FILE_GLOB) and not file_names.is_mapping(name):
            by_stem[file_names.stem(name)] = location
    return list(filter(os.path.isfile, by_stem.values()))
