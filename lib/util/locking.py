"""One run at a time in a folder. The lock ends with its process, however that ends."""

import errno
import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# What Lustre without its flock option, and NFS without its lock daemon, answer.
_NO_FLOCK = frozenset({errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP})


@contextmanager
def locked(path: Path, *, is_removed: bool = False) -> Iterator[None]:
    """Waits for any other holder of the lock file `path`. With `is_removed`, the file goes when the lock ends."""
    try:
        descriptor = _take_flock(path)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        descriptor = None
    try:
        if descriptor is None:
            with _marker_file(path.with_name(f"{path.name}-holder")):
                yield
        else:
            yield
    finally:
        if is_removed:
            path.unlink(missing_ok=True)
        if descriptor is not None:
            os.close(descriptor)


def _take_flock(path: Path) -> int:
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"Another run is using {path.parent}; waiting for it to end.", file=sys.stderr, flush=True)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                    return descriptor
        except OSError:
            os.close(descriptor)
            raise
        os.close(descriptor)  # the last holder removed the file, so this lock keeps nobody out


@contextmanager
def _marker_file(path: Path) -> Iterator[None]:
    """A file that names its holder. Only a run on the same machine can tell that the holder has died."""
    from filelock import SoftFileLock, Timeout

    lock = SoftFileLock(path)
    try:
        lock.acquire(timeout=0.5)
    except Timeout:
        print(
            f"Another run is using {path.parent}; waiting for it to end. This file system has no flock, "
            f"so if that run has died on another machine, remove {path}.",
            file=sys.stderr,
            flush=True,
        )
        lock.acquire(poll_interval=1)
    try:
        yield
    finally:
        lock.release()
