"""A release's manifest, and checking a release against it."""

import os
from pathlib import Path
from typing import Any

import msgspec

from tunemerge import files
from tunemerge.errors import InputError

MANIFEST = "manifest.json"
FORMAT = 1


class Manifest(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    release: str
    code: str
    versions: dict[str, str]
    settings: dict[str, Any]
    inputs: dict[str, dict[str, str]]  # SHA-256 by group and path
    outputs: dict[str, str]
    sizes: dict[str, int]

    def save(self, folder: Path) -> None:
        files.write_atomically(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    @classmethod
    def load(cls, folder: str | Path) -> "Manifest":
        path = Path(folder, MANIFEST)
        try:
            manifest = msgspec.json.decode(files.read_text(path), type=cls)
        except msgspec.DecodeError as error:
            raise InputError(f"{path}: is not a manifest ({error}). Give a release, such as results/current.") from None
        if manifest.format > FORMAT:
            raise InputError(f"{path}: has format {manifest.format}, which is newer than this tunemerge. Upgrade it.")
        return manifest


def faults_of(folder: str | Path, *, trust_old_files: bool = False) -> list[str]:
    """How a release differs from its manifest. `trust_old_files` hashes only what was written after the manifest."""
    try:
        manifest = Manifest.load(folder)
        found = files.list_files(folder, skip=lambda name: False)
    except InputError as error:
        return list(error.faults)
    sealed = os.stat(found.pop(MANIFEST)).st_ctime_ns
    faults = [f"{folder}/{path}: is not in the manifest." for path in found if path not in manifest.outputs]
    for path, digest in manifest.outputs.items():
        if path not in found:
            faults.append(f"{folder}/{path}: is missing.")
            continue
        status = os.stat(found[path])
        is_trusted = trust_old_files and status.st_ctime_ns <= sealed
        if status.st_size != manifest.sizes[path] or (not is_trusted and files.file_digest(found[path]) != digest):
            faults.append(f"{folder}/{path}: differs from the manifest.")
    return faults
