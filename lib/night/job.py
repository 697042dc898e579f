"""What every script of the workflow does around its one call, and how it hands its files to a later rule."""

import gc
import os
import sys
import time
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, suppress
from io import StringIO
from pathlib import Path
from typing import Any

import msgspec

from tunemerge.night.plan import Night
from tunemerge.util import files, packing
from tunemerge.util.errors import FAILURES, RunError, describe_failure


@contextmanager
def job(snakemake: Any, *, speaks_to_user: bool = False) -> Iterator[Night]:
    """Yields the night's plan. What the job prints to stderr goes to its log, and to the terminal too if it fails."""
    gc.disable()  # records hold no cycles, and collecting would walk millions of them
    started, messages, has_failed = time.monotonic(), StringIO(), True
    with redirect_stderr(messages):
        try:
            yield packing.read(snakemake.params.plan, Night)
            has_failed = False
        except FAILURES as error:
            for fault in describe_failure(error):
                say(f"error: {fault}")
        except Exception:
            traceback.print_exc()
    if has_failed:
        messages.write("Nothing was published.\n")
    if has_failed or speaks_to_user:
        print(f"\n{messages.getvalue()}", file=sys.stderr)
    messages.write(f"{snakemake.rule}: ended after {time.monotonic() - started:.2f} s\n")
    with suppress(OSError):  # on a full disk, the terminal has said so
        Path(snakemake.log[0]).write_text(messages.getvalue(), errors="backslashreplace")
    gc.freeze()  # or Python would walk them all as it exits
    if has_failed:
        sys.exit(1)


def say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def write_listing(path: str | Path, digests: Mapping[str, str]) -> None:
    """Lists the SHA-256 of each file, by its path in its folder. The listing is written after them."""
    files.write_atomically(path, msgspec.json.format(msgspec.json.encode(digests, order="sorted")))


def take_over(folder: str | Path, listing: str | Path, target: Path, but: Collection[str] = ()) -> dict[str, str]:
    """Links the listed files of `folder` into `target`, all `but` some, and returns their digests."""
    listed_at = os.stat(listing).st_mtime_ns
    digests = msgspec.json.decode(Path(listing).read_bytes(), type=dict[str, str])
    digests = {name: digest for name, digest in digests.items() if name not in but}
    for parent in {"", *map(os.path.dirname, digests)}:
        (target / parent).mkdir(parents=True, exist_ok=True)
    for name, digest in digests.items():
        location = os.path.join(folder, name)
        if os.stat(location).st_mtime_ns > listed_at and files.file_digest(location) != digest:
            raise RunError(
                f"{location}: was edited after its rule wrote it, and a release holds only what its inputs give. "
                "Move your edit into a partial or the base, and run again with --forceall."
            )
        files.link_or_copy(location, os.path.join(target, name))
    return digests
