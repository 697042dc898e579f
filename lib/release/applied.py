"""A tuned folder on disk: the edited files, links to the rest of an install or copies of it, and a list of both."""

import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace

from tunemerge.library import file_names
from tunemerge.util import files
from tunemerge.util.cache import Cache
from tunemerge.util.digests import digests_of
from tunemerge.util.errors import InputError
from tunemerge.util.wording import listed

MANIFEST, RECORD, REPORTS = "applied.json", "tuning.csv", "reports"
FORMAT = 2
_FILES_NAMED = 3

_Stamp = tuple[int, int]  # format 1 has a file's size and mtime in place of its digest


class AppliedFolder(msgspec.Struct, kw_only=True, omit_defaults=True):
    """`applied.json`. Digests are SHA-256."""

    format: int
    library: str  # the install, as the user named it, so that a link such as /opt/rocm is followed anew
    target: str  # empty where the release has none
    verdict: str | None = None  # of the last `apply`: ready or check. An older folder has none
    totals: dict[str, int] = {}
    copied: list[str] | None = None  # the architectures of a copy, or none for all. Any other folder has links
    read_in: dict[str, dict[str, str]] = {}  # by a result file's digest, the build for each of its architectures
    installed: Mapping[str, str | _Stamp]
    written: dict[str, str]  # each other installed file is a link or a copy
    replacing: dict[str, list[str]] | None = None  # until all files are in place, what else each name may hold
    partials: dict[str, str] = {}  # format 1: the digest of each result file

    def save(self, folder: Path) -> None:
        files.write_atomically(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    @classmethod
    def load(cls, folder: str | Path) -> Self | None:
        """None for a folder that `apply` did not write."""
        path = Path(folder, MANIFEST)
        if not path.is_file():
            return None
        return files.read_versioned(
            path, cls, FORMAT, f"Move it away, and `apply` makes the folder anew from {RECORD}."
        )

    def changed_in_install(self) -> list[str]:
        locations = install_files(self.library) if os.path.isdir(self.library) else {}
        now: Mapping[str, object] = _stamps(locations) if self.format == 1 else _digests(locations)
        return sorted(name for name in {*now, *self.installed} if now.get(name) != self.installed.get(name))

    def staleness(self, folder: str | Path) -> list[str]:
        """A message, if the install is no longer the one that the folder was made from. A copy needs none."""
        is_gone, here = not os.path.isdir(self.library), shlex.quote(str(folder))
        if is_gone and not any(Path(folder, name).is_symlink() for name in self.installed):
            return []
        if not (differing := self.changed_in_install()):
            return []
        what = "is gone" if is_gone else f"has changed since ({listed(differing, _FILES_NAMED)})"
        library = "LIBRARY" if is_gone else shlex.quote(self.library)
        return [
            f"{folder}: was made from {self.library}, which {what}. Its tables may name kernels that are no longer "
            f"there. To carry its tuning over, run: tunemerge apply {library} {here}"
        ]

    def contents(self) -> dict[str, str | None]:
        """The digest of each file that the folder should have, as far as that is known."""
        installed = {name: own if isinstance(own, str) else None for name, own in self.installed.items()}
        return {name: own for name, own in installed.items() if is_copied(name, self.copied)} | self.written

    def altered(self, folder: str | Path) -> list[str]:
        """The files that are there, are no links, and are not as `apply` left them."""
        contents, replacing = self.contents(), self.replacing or {}
        paths = {name: Path(folder, name) for name in sorted({*contents, *replacing})}
        digests = _digests(
            {name: str(path) for name, path in paths.items() if path.is_file() and not path.is_symlink()}
        )
        return [
            name
            for name, digest in digests.items()
            if digest not in (contents.get(name), *replacing.get(name, ())) and not self._is_as_installed(name, digest)
        ]

    def _is_as_installed(self, name: str, digest: str) -> bool:
        """For a true copy of a folder of format 1."""
        location = Path(self.library, name)
        is_unknown = self.format == 1 and name not in self.written
        return is_unknown and location.is_file() and files.file_digest(location) == digest

    def faults(self, folder: str | Path) -> list[str]:
        again = f"Run: tunemerge apply {shlex.quote(self.library)} {shlex.quote(str(folder))}"
        if self.replacing is not None:
            return [f"{folder}: `apply` was stopped while it wrote this folder. {again}"]
        if stale := self.staleness(folder):
            return stale
        contents = self.contents()
        missing = sorted(name for name in contents if not os.path.isfile(Path(folder, name)))
        links = {name: os.path.join(folder, name) for name in contents if Path(folder, name).is_symlink()}
        astray = {
            name: link for name, link in links.items() if name not in missing and not self._leads_home(name, link)
        }
        altered = {*self.altered(folder), *(name for name, own in _digests(astray).items() if own != contents[name])}
        unlisted = sorted(name for name in _files_in(folder) if _is_loaded(name) and name not in contents)
        return [
            *(f"{folder}/{name}: is missing." for name in missing),
            *(f"{folder}/{name}: is not as `apply` wrote it." for name in sorted(altered - {RECORD})),
            *(f"{folder}/{name}: is no part of the library that `apply` wrote. Remove it." for name in unlisted),
            *([f"{folder}/{RECORD}: was edited since the library was made. {again}"] if RECORD in altered else []),
        ]

    def _leads_home(self, name: str, link: str) -> bool:
        return name not in self.written and os.path.realpath(link) == os.path.realpath(os.path.join(self.library, name))


def install_files(library: str) -> dict[str, str]:
    """Name -> location. In format 1 the library may be a tuned folder, whose manifest and reports are its own."""
    return files.list_files(library, lambda name: files.is_hidden(name) or name in (MANIFEST, REPORTS))


def _digests(locations: Mapping[str, str]) -> dict[str, str]:
    return digests_of(locations, Cache.for_commands()) if locations else {}


def _stamps(locations: Mapping[str, str]) -> dict[str, _Stamp]:
    statuses = {name: os.stat(location) for name, location in locations.items()}
    return {name: (status.st_size, status.st_mtime_ns) for name, status in statuses.items()}


def is_copied(name: str, architectures: list[str] | None) -> bool:
    return not architectures or any(file_names.is_needed_on(each, name) for each in architectures)


def _is_loaded(name: str) -> bool:
    return file_names.is_library_file(name) or file_names.is_code_object(name)


def _files_in(folder: str | Path) -> list[str]:
    return sorted(name for name, _ in files.walk(folder, lambda entry: files.is_hidden(entry.name)))


def lineage(folder: str) -> Iterator[tuple[str, AppliedFolder]]:
    """A tuned folder, and in format 1 each that it was made from in turn."""
    seen = set()
    while os.path.realpath(folder) not in seen and (applied := AppliedFolder.load(folder)):
        seen.add(os.path.realpath(folder))
        yield folder, applied
        folder = applied.library


def install_of(library: str) -> str:
    """The install that a tuned folder was made from. Any other library is one itself."""
    if os.path.isfile(library):
        raise InputError(f"{library}: is a file. Give the installed library's folder as LIBRARY.")
    if AppliedFolder.load(parent := os.path.dirname(os.path.abspath(library))):
        raise InputError(f"{library}: is a part of the tuned folder {parent}. Give that as LIBRARY.")
    install = [library, *(applied.library for _, applied in lineage(library))][-1]
    if install != library and (not os.path.isdir(install) or AppliedFolder.load(install)):
        raise InputError(
            f"{library}: was made from {install}, which is gone or is no install. Give this machine's install as "
            f"LIBRARY; `tunemerge apply LIBRARY {shlex.quote(library)}` makes the tuned folder anew from it."
        )
    return install


def own_files(folder: Path, overwrite: bool) -> list[str]:
    """What an earlier `apply` left in OUTPUT. Raises if it holds anything else that could be lost or loaded."""
    found, earlier = [name for name in _files_in(folder) if name != MANIFEST], AppliedFolder.load(folder)
    ours = {*earlier.contents(), *(earlier.replacing or ())} if earlier else set()
    if earlier:
        foreign = [*earlier.altered(folder), *(name for name in found if _is_loaded(name) and name not in ours)]
    else:
        foreign = found
    if (foreign := sorted(set(foreign) - {RECORD})) and not overwrite:
        raise InputError(
            f"{folder}: holds {listed(foreign, _FILES_NAMED)}, which `apply` did not write. Nothing was written. "
            "Check that OUTPUT was not left out. Choose a new folder, or give --overwrite to replace a library there."
        )
    return [name for name in found if name != RECORD and (name in ours or _is_loaded(name))]


def complete(draft: Path, manifest: AppliedFolder) -> AppliedFolder:
    """Gives the draft, which has the files that are written, the rest of the install. Returns its manifest."""
    locations = install_files(manifest.library)
    written = files.list_files(draft)
    for name, location in (locations | written).items():
        path = draft / name
        if name in locations and not is_copied(name, manifest.copied):
            path.unlink(missing_ok=True)
        elif name not in written:
            path.parent.mkdir(parents=True, exist_ok=True)
            if manifest.copied is None:
                path.symlink_to(os.path.realpath(location))
            else:
                shutil.copyfile(location, path)
    digests = {name: files.file_digest(path) for name, path in written.items() if os.path.exists(path)}
    return replace(manifest, written=digests)


def installed_digests(install: str) -> dict[str, str]:
    return _digests(install_files(install))


def move_into_place(draft: Path, folder: Path, manifest: AppliedFolder, earlier_files: list[str]) -> None:
    """In an order that a kill can stop anywhere: the record is never lost, and the manifest knows each file as ours."""
    paths = {name: folder / name for name in earlier_files}
    digests = _digests({name: str(path) for name, path in paths.items() if path.is_file() and not path.is_symlink()})
    files.write_atomically(folder / RECORD, (draft / RECORD).read_bytes(), durable=True)
    replace(manifest, replacing={name: [digests[name]] if name in digests else [] for name in paths}).save(folder)
    contents = manifest.contents()
    for name in sorted(contents.keys() - {RECORD}):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(draft / name, folder / name)
    for name in paths.keys() - contents.keys():
        paths[name].unlink(missing_ok=True)
    manifest.save(folder)
