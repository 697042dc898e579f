"""A command's OUTPUT, which gets all of its files or none, and loses nothing that the user keeps there."""

import filecmp
import os
import shutil
import signal
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn, Self

import msgspec

from tunemerge.logic.model import Logic
from tunemerge.logic.text.json_text import is_json_name
from tunemerge.logic.text.write import dumps
from tunemerge.util import files
from tunemerge.util.digests import File
from tunemerge.util.errors import InputError
from tunemerge.util.files import SCRATCH_PREFIX
from tunemerge.util.locking import locked
from tunemerge.util.wording import listed

# For each file of one folder, by name: its size and its mtime.
_Record = dict[bytes, tuple[int, int]]
_UNFINISHED = ".unfinished"  # upstream's build takes every .yaml in a tree, hidden or not
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_FILES_NAMED = 3


class WrittenFiles:
    def __init__(self) -> None:
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        self._store = Path(state, "tunemerge", "written")
        self._records: dict[Path, _Record] = {}

    def has(self, path: Path) -> bool:
        return self._record(path.parent).get(os.fsencode(path.name)) == _stamp(path)

    def add(self, paths: Iterable[Path]) -> None:
        by_folder = defaultdict(list)
        for path in paths:
            by_folder[path.parent].append(path)
        for folder, own in by_folder.items():
            record = self._record(folder) | {os.fsencode(path.name): _stamp(path) for path in own}
            with suppress(OSError):  # without the record, the next command only has to be told to overwrite
                files.write_atomically(self._place(folder), msgspec.msgpack.encode(record))

    def _record(self, folder: Path) -> _Record:
        if folder not in self._records:
            try:
                self._records[folder] = msgspec.msgpack.decode(self._place(folder).read_bytes(), type=_Record)
            except (OSError, msgspec.DecodeError):
                self._records[folder] = {}
        return self._records[folder]

    def _place(self, folder: Path) -> Path:
        return self._store / files.digest(os.fsencode(os.path.realpath(folder)))


def _stamp(path: Path) -> tuple[int, int]:
    status = path.lstat()
    return status.st_size, status.st_mtime_ns


class Staging(NamedTuple):
    """Where a command's processes leave their files until all are written."""

    folder: Path
    only_name: str | None  # where OUTPUT is one file

    def save(self, name: str, logic: Logic) -> None:
        self.write(name, dumps(logic, self.only_name or name))  # the final name decides between YAML and JSON

    def location(self, name: str) -> Path:
        return self.folder / (name + _UNFINISHED)

    def write(self, name: str, data: bytes) -> None:
        path = self.location(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


class Output:
    """Enter it before reading `source`, write into `draft()`, and then `commit`.

    `source` is the folder or file that the command reads. It is written to only if OUTPUT names that very place.
    """

    def __init__(self, path: str, source: str | None = None, *, may_be_file: bool = False) -> None:
        self.path, self._source = Path(path), source
        is_named_as_logic = files.is_yaml(path) or is_json_name(path)
        self._is_file = may_be_file and (self.path.is_file() or (is_named_as_logic and not self.path.is_dir()))
        if self.path.is_file() and not self._is_file:
            raise InputError(f"{path}: is a file. Give a folder as OUTPUT.")
        self._folder = self.path.parent if self._is_file else self.path
        scratch = self._folder / f"{SCRATCH_PREFIX}-{os.urandom(4).hex()}"
        self._draft = Staging(scratch, self.path.name if self._is_file else None)
        self._made_folders: list[Path] = []
        self._scratch_files: list[Path] = []
        self._written = WrittenFiles()
        self._on_exit = ExitStack()
        self._is_locked = False
        self.is_in_place = source is not None and self._names(source)

    def __enter__(self) -> Self:
        for number in _STOP_SIGNALS:
            if signal.getsignal(number) == signal.SIG_DFL:  # under nohup, a hang-up stays ignored
                self._on_exit.callback(signal.signal, number, signal.signal(number, _exit_through_cleanup))
        self._on_exit.callback(self._remove_empty_folders)
        if self.is_in_place:  # otherwise two commands would read the same files, and one's rows would be lost
            self._lock()
        return self

    def __exit__(self, *_: object) -> None:
        with self._on_exit, _uninterrupted():
            shutil.rmtree(self._draft.folder, ignore_errors=True)
            for path in self._scratch_files:
                path.unlink(missing_ok=True)

    def take_over(self) -> None:
        """Locks the folder from now on, and removes what a killed command left in it."""
        self._make_folder(self._folder)
        self._lock()
        for path in self._folder.glob(f"{SCRATCH_PREFIX}-{'[0-9a-f]' * 8}"):
            shutil.rmtree(path, ignore_errors=True)

    def draft(self) -> Staging:
        self._make_folder(self._draft.folder)
        return self._draft

    def copies_of(self, inputs: Collection[File]) -> list[Path]:
        """What OUTPUT has under the names of these inputs, as far as it is they themselves or was written here."""
        targets = {self._target(file.path): file for file in inputs}
        return [
            target
            for target, file in targets.items()
            if target.is_file() and (self.is_ours(target) or files.file_digest(target) == file.digest)
        ]

    def is_ours(self, path: Path) -> bool:
        return self._written.has(path)

    def commit(self, inputs: Collection[File] = (), *, overwrite: bool = False, remove: Collection[Path] = ()) -> None:
        """Moves the draft into place. `inputs` are the files that were read from `source`.

        Without `overwrite`, it replaces only its own inputs, copies of them, and what an earlier command wrote.
        """
        drafts = {self._target(name): Path(location) for name, location in self._drafted().items()}
        self._lock()
        changed = {target: draft for target, draft in drafts.items() if not _has_same_bytes(target, draft)}
        self._require_source_untouched(changed, inputs)
        if not overwrite:
            self._require_nothing_lost(changed, inputs)
        ready = {target: self._place_beside(target, draft) for target, draft in changed.items()}
        with _uninterrupted():  # renames within a folder need no space, so from here on nothing stops halfway
            for target, scratch in ready.items():
                scratch.replace(target)
            for path in remove:
                path.unlink(missing_ok=True)
            self._scratch_files.clear()
            self._made_folders = [folder for folder in self._made_folders if folder != self._folder]
            if not self.is_in_place:
                self._written.add(drafts)

    def _drafted(self) -> dict[str, str]:
        found = files.list_files(self.draft().folder, skip=lambda name: False)
        if self._is_file and len(found) > 1:
            raise InputError(f"{self.path}: is one file, and there are {len(found)} to write. Give a folder as OUTPUT.")
        return {name.removesuffix(_UNFINISHED): location for name, location in found.items()}

    def _names(self, source: str) -> bool:
        if os.path.isfile(source):
            target = self.path if self._is_file else self._folder / os.path.basename(source)
            return _entry(target) in (_entry(Path(source)), Path(source).resolve())
        return os.path.isdir(source) and self._folder.resolve() == Path(source).resolve()

    def _target(self, name: str) -> Path:
        """A link is followed only in place. Elsewhere it is replaced, since it may lead back into an input."""
        path = self.path if self._is_file else self._folder / name
        return path.resolve() if self.is_in_place else path

    def _lock(self) -> None:
        if not self._is_locked:
            path = self._folder / f"{SCRATCH_PREFIX}.lock"
            self._on_exit.enter_context(locked(path, is_removed=True, trusts_flock=True))
            self._is_locked = True

    def _require_source_untouched(self, targets: Collection[Path], inputs: Collection[File]) -> None:
        if self.is_in_place or self._source is None:
            return
        source = Path(self._source).resolve()
        is_named = self._folder.resolve().is_relative_to(source)
        read = {Path(file.location).resolve() for file in inputs}
        for target in targets:
            if _entry(target) in read or (not is_named and _entry(target).is_relative_to(source)):
                raise InputError(
                    f"{target}: leads into {self._source}, which this command reads. Nothing was written. "
                    f"Choose another OUTPUT, or name {self._source} itself to change it."
                )

    def _require_nothing_lost(self, targets: Collection[Path], inputs: Collection[File]) -> None:
        by_place = {Path(file.location).resolve(): file for file in inputs}
        digests = {file.digest for file in inputs}
        foreign = []
        for target in filter(Path.exists, targets):
            if self.is_in_place and target in by_place:
                by_place[target].require(files.file_digest(target))
            elif not self.is_ours(target) and files.file_digest(target) not in digests:
                foreign.append(target)
        if foreign:
            raise InputError(
                f"{listed(foreign, _FILES_NAMED)}: would be overwritten, and tunemerge has no record of writing it. "
                "Nothing was written. Check that OUTPUT was not left out; to replace it, give --overwrite."
            )

    def _place_beside(self, target: Path, draft: Path) -> Path:
        """Does all that can fail for one file, short of replacing it."""
        if target.is_dir():
            raise InputError(f"{target}: is a folder, where a file must go. Move it away, or choose another OUTPUT.")
        self._make_folder(target.parent)
        scratch = target.with_name(f"{SCRATCH_PREFIX}-{os.urandom(8).hex()}")
        self._scratch_files.append(scratch)
        shutil.move(draft, scratch)
        if target.exists() and not (target.is_symlink() or scratch.is_symlink()):
            shutil.copymode(target, scratch)
        return scratch

    def _make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make_folder(folder.parent)
            folder.mkdir(exist_ok=True)
            self._made_folders.append(folder)

    def _remove_empty_folders(self) -> None:
        for folder in reversed(self._made_folders):
            with suppress(OSError):
                folder.rmdir()


def _entry(path: Path) -> Path:
    """Where a name really lies, without following it if it is a link."""
    return path.parent.resolve() / path.name


def _has_same_bytes(target: Path, draft: Path) -> bool:
    if draft.is_symlink():
        return target.is_symlink() and target.readlink() == draft.readlink()
    return target.is_file() and filecmp.cmp(target, draft, shallow=False)


def _exit_through_cleanup(number: int, _: object) -> NoReturn:
    raise SystemExit(128 + number)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, *_STOP_SIGNALS))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
