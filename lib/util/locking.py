"""One run at a time in a folder. The lock ends with its process, however that ends.

It is an flock and a lease. Some file systems have no flock, and some, such as NFS with `local_lock`, grant one to each
host without a sign of it. The flock is still needed, since a run that is suspended lets its lease expire.
"""

import errno
import fcntl
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

# What Lustre without its flock option, and NFS without its lock daemon, answer.
_NO_FLOCK = frozenset({errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP})
LEASE_SECONDS = 120  # twice the time for which NFS may cache a file's mtime. All versions must agree on it


@contextmanager
def locked(path: Path, *, is_removed: bool = False, trusts_flock: bool = False) -> Iterator[None]:
    """Waits for any other holder of the lock file `path`. With `is_removed`, the file goes when the lock ends.

    `trusts_flock` spares a short command the lease's slow import, where there is an flock.
    """
    try:
        descriptor = _take_flock(path)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        descriptor = None
    try:
        with nullcontext() if trusts_flock and descriptor is not None else _lease(Path(f"{path}-holder")):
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
def _lease(path: Path) -> Iterator[None]:
    """A file that names its holder, who keeps touching it. On the holder's host, its death is seen at once."""
    from filelock import SoftFileLease, Timeout

    def stop(_: object) -> None:
        print(f"error: {path}: was removed, or taken over by another run. So this one stops.", file=sys.stderr)
        os.kill(os.getpid(), signal.SIGTERM)

    lease = SoftFileLease(path, lease_duration=LEASE_SECONDS, heartbeat_interval=LEASE_SECONDS / 24, on_compromise=stop)
    try:
        lease.acquire(timeout=0.5)
    except Timeout:
        print(
            f"Another run is using {path.parent}; waiting for it to end. "
            f"If it has died on another machine, this one starts in {LEASE_SECONDS} s.",
            file=sys.stderr,
            flush=True,
        )
        lease.acquire(poll_interval=1)
    try:
        yield
    finally:
        lease.release()
