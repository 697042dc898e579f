"""The settings that hand-written kernels carry in their `.s` files."""

import os
import re
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from tunemerge.logic.text.yaml_text import parse_file_text
from tunemerge.util import files, packing
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import FrozenMap

FOLDERS_IN_A_CHECKOUT = ("tensilelite/Tensile/CustomKernels", "tensilelite/tensilelite/CustomKernels")
_YAML_BLOCK = re.compile(r"^---\s*$(.*?)^\.\.\.\s*$", re.MULTILINE | re.DOTALL)


class CustomKernels(Struct, frozen=True):
    folder: str | None = None
    digest: str = ""
    former: "CustomKernels | None" = None  # for the kernels that only an earlier version of the logic has

    @classmethod
    def find(cls, folder: str | Path | None, logic: str | Path) -> "CustomKernels":
        """The named folder, or that of the hipBLASLt checkout which holds `logic`."""
        if folder is None:
            folder = _folder_in_checkout(logic)
        if folder is None:
            return cls()
        digests = {name: files.file_digest(path) for name, path in _sources(str(folder)).items()}
        return cls(str(folder), files.digest(packing.pack(digests)))

    def settings(self, name: str) -> FrozenMap | None:
        """None if there is no such kernel."""
        own = _settings(self, name)
        return self.former.settings(name) if own is None and self.former else own

    def after(self, former: "CustomKernels") -> "CustomKernels":
        """The kernels that build two versions of a tree."""
        return self if former.digest == self.digest else CustomKernels(self.folder, self.digest + former.digest, former)


def _folder_in_checkout(logic: str | Path) -> Path | None:
    for parent in Path(logic).resolve().parents:
        for place in FOLDERS_IN_A_CHECKOUT:
            if (parent / place).is_dir():
                return parent / place
    return None


def _sources(folder: str) -> dict[str, str]:
    return {os.path.basename(name): path for name, path in files.list_files(folder).items() if name.endswith(".s")}


@lru_cache(maxsize=1024)
def _settings(kernels: CustomKernels, name: str) -> FrozenMap | None:
    """Follows `readCustomKernelConfig` in TensileLite's Tensile/CustomKernels.py."""
    path = _sources(kernels.folder).get(f"{name}.s") if kernels.folder else None
    if path is None:
        return None
    label = os.path.relpath(path, os.path.dirname(os.path.abspath(kernels.folder or "")))  # a release has no locations
    block = _YAML_BLOCK.search(files.decode(files.read_bytes(path), label))
    metadata = parse_file_text(block[1], label) if block else None
    settings = metadata.get("custom.config") if isinstance(metadata, dict) else None
    if not isinstance(settings, FrozenMap):
        raise InputError(f"{label}: has no custom.config between its --- and ... lines. Restore the kernel's source.")
    return settings
