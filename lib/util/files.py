"""Finding, reading, hashing and atomically writing files."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from tunemerge.util.errors import InputError, describe_os_error

T = TypeVar("T")
MAX_FILE_BYTES = 256 << 20
SCRATCH_PREFIX = ".tunemerge"  # of all that a command keeps in its OUTPUT while it runs


class Stamp(NamedTuple):
    """What changes with a file. No program can set back a ctime."""

    size: int
    inode: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_digest(path: str | Path) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def require_within_limit(path: str | Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB. Split the file.")


def read_bytes(path: str | Path) -> bytes:
    try:
        with open(path, "rb") as stream:
            require_within_limit(path, os.fstat(stream.fileno()).st_size)
            return stream.read()
    except OSError as error:
        raise InputError(describe_os_error(error)) from None


def decode(data: bytes, path: str | Path) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8 text. Save the file as UTF-8.") from None


def read_text(path: str | Path) -> str:
    return decode(read_bytes(path), path)


class _Versioned(msgspec.Struct):
    format: int


def read_versioned(path: str | Path, kind: type[T], newest: int, remedy: str) -> T:
    return decode_versioned(read_bytes(path), path, kind, newest, remedy)


def decode_versioned(data: bytes, path: str | Path, kind: type[T], newest: int, remedy: str) -> T:
    """A JSON file of ours that states its format. A later format is named as such, whatever else it has changed."""
    text = decode(data, path)
    try:
        if (stored := msgspec.json.decode(text, type=_Versioned).format) > newest:
            raise InputError(f"{path}: has format {stored}, which is newer than this tunemerge. Upgrade it.")
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: is not as tunemerge writes it ({error}). {remedy}") from None


def write_atomically(path: str | Path, *pieces: bytes, durable: bool = False) -> None:
    """Readers see the old file or the new one, never a part. An existing file keeps its permissions.

    With `durable` that holds after a power cut too, at the cost of waiting for the disk.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        Path(path).write_bytes(b"".join(pieces))
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "wb") as stream:
            stream.writelines(pieces)
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None


def is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def is_hidden(name: str) -> bool:
    return name.startswith(".")


def list_files(root: str | Path, skip: Callable[[str], bool] = is_hidden) -> dict[str, str]:
    """Every file under a folder, as relative path -> path, sorted. A single file stands for itself.

    `skip` is asked about the name of each file and folder.
    """
    if os.path.isfile(root):
        return {os.path.basename(root): str(root)}
    if not os.path.isdir(root):
        raise InputError(f"{root}: no such folder or file. Check the path.")
    found = {
        name: entry.path
        for name, entry in walk(root, lambda entry: skip(entry.name))
        if entry.is_file() or (entry.is_symlink() and is_yaml(name))  # a broken link must be reported
    }
    return dict(sorted(found.items()))


def walk(root: str | Path, skip: Callable[[os.DirEntry[str]], bool]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """All that lies under a folder and is no folder, with its relative path. Links are followed."""

    def visit(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
        real = os.path.realpath(folder)
        if real in ancestors:  # a link back to a parent
            return
        for entry in list(os.scandir(folder)):
            if skip(entry):
                continue
            if entry.is_dir():
                yield from visit(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
            else:
                yield prefix + entry.name, entry

    try:
        yield from visit(str(root), "", frozenset())
    except OSError as error:
        raise InputError(describe_os_error(error)) from None


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Gives a file of ours a second name, which costs no space where the file system has hard links."""
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:
        shutil.copy2(source, target)


def is_inside(path: str | Path, folder: str | Path) -> bool:
    """Whether `path` is `folder` or lies under it, once links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))
