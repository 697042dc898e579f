"""The workflow's `output`. All that is created, moved or removed directly under it is decided here.

The folder may also hold the user's own files, even the night's inputs. So each thing is removed only on evidence
that a night made it, and never by its place alone.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from itertools import count
from pathlib import Path

from tunemerge.release import manifest as release
from tunemerge.release import sharing
from tunemerge.util import files
from tunemerge.util.locking import locked

PLAN = "plan.bin"  # the first file of a work folder to be written, and the last to go
_WORK_NAME = re.compile(r"[0-9a-f]{16}|[0-9a-f]{8}-[0-9a-f]{6}")  # the second is how 0.1.0 named them
_REJECTED_MARK = ".tunemerge-rejected"
_REJECTED_FILES = (*release.REVIEW_FILES, release.MANIFEST)
_SNAKEMAKE_PLACEHOLDER = re.compile(r"[{}]|<\w+>")


def is_made_by_a_night(folder: str | Path) -> bool:
    """Whether this is a release, a copy of one, or a work folder."""
    is_release = all(os.path.exists(os.path.join(folder, name)) for name in (release.MANIFEST, release.PATCH))
    return is_release or _is_work_folder(Path(folder))


def _is_work_folder(folder: Path) -> bool:
    return bool(_WORK_NAME.fullmatch(folder.name)) and not folder.is_symlink() and (folder / PLAN).is_file()


class OutputFolder:
    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self.current = self.path / "current"
        self.rejected = self.path / "rejected"
        self.cache = self.path / "cache"
        self._releases = self.path / "releases"
        self._work = self.path / "work"

    def work(self, digest: str) -> Path:
        return self._work / digest

    def faults(self, read_only: Mapping[str, str]) -> list[str]:
        """Why no night can be published here. `read_only` has the folders that are never written to, by their role."""
        faults = []
        if found := _SNAKEMAKE_PLACEHOLDER.search(str(self.path)):
            faults.append(f"{self.path}: Snakemake takes {found[0]} for part of a placeholder. Set another output.")
        places = (self.path, self._work, self._releases, self.rejected, self.cache)
        for role, folder in read_only.items():
            if inside := [place for place in places if files.is_inside(place, folder)]:
                faults.append(f"{inside[0]}: lies inside {role}, which is never written to. Set another output.")
        if os.path.lexists(self.current) and not self._is_our_link():
            faults.append(f"{self.current}: is not a link to a release. Move it away, or set another output.")
        return faults

    def _is_our_link(self) -> bool:
        return self.current.is_symlink() and (
            Path(os.readlink(self.current)).parent == Path(self._releases.name)
            or self.current.resolve().parent == self._releases.resolve()
        )

    def lock(self) -> AbstractContextManager[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        return locked(self.path / ".lock")

    def holds_no_partials(self, folder: str) -> bool:
        """Whether a folder is one that nights made here."""
        if os.path.realpath(folder) == os.path.realpath(self.cache):
            return all(len(name) == 1 for name in os.listdir(folder))
        own_folders = (self._releases.resolve(), self._work.resolve())
        return is_made_by_a_night(folder) and Path(folder).resolve().parent in own_folders

    def inspect_current(self, input_locations: Iterable[str]) -> sharing.Inspection:
        folder = self.current.resolve()
        return sharing.inspect(folder, sharing.Inspection.load(self.work(folder.name)), input_locations)

    def discard_work(self, digest: str) -> None:
        folder = self.work(digest)
        if folder.exists():
            for child in sorted(folder.iterdir(), key=lambda child: child.name == PLAN):
                if child.is_dir() and not child.is_symlink():
                    shutil.rmtree(child)
                else:
                    child.unlink()
            folder.rmdir()

    def clear_earlier_nights(self, digest: str, inputs: Collection[Path]) -> None:
        """Removes the work of other nights, and the reports of one that a gate stopped."""
        for folder in self._work.iterdir():
            if folder.name != digest and _is_work_folder(folder) and not _holds_any(folder, inputs):
                with suppress(OSError):  # as when NFS keeps a file that is open; the next night tries again
                    self.discard_work(folder.name)
        self._clear_rejected()

    def reject(self, work: Path) -> Path:
        """Shows the reports, patch and manifest of a night that a gate stopped. Returns the folder that has them."""
        self._clear_rejected()
        is_taken = any(os.path.lexists(self.rejected / name) for name in _REJECTED_FILES)
        if is_taken or self.rejected.is_file():
            return work
        files.write_atomically(self.rejected / _REJECTED_MARK, b"")
        for name in _REJECTED_FILES:
            (self.rejected / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(work / name, self.rejected / name)
        return self.rejected

    def _clear_rejected(self) -> None:
        is_marked = (self.rejected / _REJECTED_MARK).exists()
        of_format_1 = set(release.REVIEW_FILES) - {release.CONTESTED, release.BACKLOG}  # which left no mark
        if is_marked or all((self.rejected / name).is_file() for name in of_format_1):
            for name in (*_REJECTED_FILES, _REJECTED_MARK) if is_marked else release.REVIEW_FILES:
                (self.rejected / name).unlink(missing_ok=True)
            for folder in (self.rejected / "reports", self.rejected):
                with suppress(OSError):
                    folder.rmdir()

    def publish(self, draft: Path, digest: str) -> list[str]:
        """Makes the draft a release, and moves `current` to it in one step. Returns notes."""
        notes = []
        sharing.Inspection.load(self.work(digest)).require_unaltered(draft)
        sharing.protect(draft)
        self._releases.mkdir(exist_ok=True)
        place = self._releases / digest
        if place.exists() and release.faults_of(place):
            if release.has_users_work(place):
                aside = next(path for n in count(1) if not (path := place.with_name(f"{digest}.edited-{n}")).exists())
                notes.append(f"{place} had been edited, and is now {place.rename(aside)}.")
            else:
                self._remove_release(place, digest)
        if place.exists():
            shutil.rmtree(draft)
        else:
            draft.rename(place)
        os.utime(place)  # its mtime is its age, as `keep_releases` counts it
        link = self.work(digest) / self.current.name
        link.unlink(missing_ok=True)
        link.symlink_to(Path(self._releases.name, digest))
        link.replace(self.current)
        self._clear_rejected()
        return notes

    def expire(self, digest: str, keep: int, inputs: Collection[Path]) -> list[str]:
        """Removes all but the newest `keep` releases, of which `digest` is one. Returns notes."""
        older = [each for each in self._releases.iterdir() if each.name != digest and release.has_its_own_name(each)]
        older.sort(key=lambda each: each.stat().st_mtime_ns, reverse=True)
        notes = []
        for old in older[keep - 1 :]:
            if _holds_any(old, inputs):
                continue
            if release.has_users_work(old):
                notes.append(f"{old} is past keep_releases, and stays since it was edited. Remove it or rename it.")
            else:
                self._remove_release(old, digest)
        # This comes last, since removing one name of a shared file moves its ctime.
        sharing.as_published((self._releases / digest).resolve()).save(self.work(digest))
        return notes

    def _remove_release(self, folder: Path, digest: str) -> None:
        """Removes a release. It is moved first, so that releases/ never holds a part of one."""
        shutil.rmtree(folder.rename(self.work(digest) / f"expired-{os.urandom(4).hex()}"), ignore_errors=True)


def _holds_any(folder: Path, real_paths: Collection[Path]) -> bool:
    real = folder.resolve()
    return any(path.is_relative_to(real) for path in real_paths)
