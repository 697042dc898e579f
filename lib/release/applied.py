"""The folder that `apply` writes: the edited files, links to the rest of an install, and a record of both."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import msgspec

from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.wording import listed

RECORD = "applied.json"
REPORTS = "reports"
FORMAT = 1
_FILES_NAMED = 3

Stamp = tuple[int, int]  # a file's size and mtime. An install is too large to hash each time that it is asked about.


class AppliedFolder(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    library: str  # as the user named it, so that a link such as /opt/rocm is followed anew
    target: str
    partials: dict[str, str]  # SHA-256 by name
    installed: dict[str, Stamp]
    written: dict[str, str]  # SHA-256 by path; each other installed file is a link

    def save(self, folder: Path) -> None:
        files.write_atomically(folder / RECORD, msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    @classmethod
    def load(cls, folder: str | Path) -> Self | None:
        """None for a folder that `apply` did not write."""
        path = Path(folder, RECORD)
        if not path.is_file():
            return None
        try:
            applied = msgspec.json.decode(files.read_text(path), type=cls)
        except msgspec.DecodeError as error:
            raise InputError(f"{path}: is damaged ({error}). Run `tunemerge apply` into a new folder.") from None
        if applied.format > FORMAT:
            raise InputError(f"{path}: has format {applied.format}, which is newer than this tunemerge. Upgrade it.")
        return applied

    def staleness(self, folder: str | Path) -> list[str]:
        """A message, if the install is no longer the one that the folder was made from."""
        now = stamps(install_files(self.library)) if os.path.isdir(self.library) else {}
        differing = sorted(name for name in {*now, *self.installed} if now.get(name) != self.installed.get(name))
        if not differing:
            return []
        what = f"has changed since ({listed(differing, _FILES_NAMED)})" if now else "is gone"
        return [
            f"{folder}: was made from {self.library}, which {what}. Its tables may name kernels that are no longer "
            "there. Run `tunemerge apply` again."
        ]

    def altered(self, folder: str | Path) -> list[str]:
        """The files that are there, and are not as `apply` left them."""
        altered = []
        for name in {*self.installed, *self.written}:
            path = Path(folder, name)
            if path.is_file() and not path.is_symlink() and files.file_digest(path) != self.written.get(name):
                altered.append(name)
        return sorted(altered)

    def faults(self, folder: str | Path) -> list[str]:
        missing = sorted(name for name in {*self.installed, *self.written} if not os.path.lexists(Path(folder, name)))
        return [
            *self.staleness(folder),
            *(f"{folder}/{name}: is missing." for name in missing),
            *(f"{folder}/{name}: is not as `apply` wrote it." for name in self.altered(folder)),
        ]


def install_files(library: str) -> dict[str, str]:
    """Name -> location. The library may itself be one that `apply` wrote, whose record and reports are its own."""
    return files.list_files(library, lambda name: files.is_hidden(name) or name in (RECORD, REPORTS))


def stamps(locations: Mapping[str, str]) -> dict[str, Stamp]:
    statuses = {name: os.stat(location) for name, location in locations.items()}
    return {name: (status.st_size, status.st_mtime_ns) for name, status in statuses.items()}


def link_the_rest(locations: Mapping[str, str], folder: Path) -> None:
    """Links each installed file that the folder does not have."""
    for name, location in locations.items():
        link = folder / name
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.realpath(location))
