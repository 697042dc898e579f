"""Files that one rule wrote, and that a later one takes over without copying or hashing them again."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec

from tunemerge.util import files
from tunemerge.util.errors import RunError


def write_listing(path: str | Path, digests: Mapping[str, str]) -> None:
    """`digests` has the SHA-256 of each file, by its path in its folder. The listing is written after them."""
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
