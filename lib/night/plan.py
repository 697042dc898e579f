"""The plan of one run: its inputs by content, the name of its release, and how its work is shared out."""

import os
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tunemerge import files, packing
from tunemerge.cache import Cache, code_digest
from tunemerge.config import Config
from tunemerge.errors import Faults
from tunemerge.library.reader import list_library
from tunemerge.night.inputs import Digests
from tunemerge.sources import find_partials
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.tree import File

T = TypeVar("T")
_MEGABYTE = 1 << 20
# Each share is some seconds of work, against the third of a second that Snakemake needs to start a job.
_SHARE_BYTES = {"update": 96 * _MEGABYTE, "translate": 128 * _MEGABYTE, "link": 256 * _MEGABYTE}
_MAX_SHARES = 48
_NEVER_COPIED = frozenset({".git", ".hg", ".svn", ".snakemake"})
_LIBRARIES = ("msgspec", "ryaml", "pyyaml", "numpy", "scipy", "pandas", "matplotlib", "jinja2")


class Night(Struct, frozen=True, kw_only=True):
    name: str  # of this attempt, so that two runs never share a work folder
    digest: str  # of the inputs, the settings and the code: the name of the release
    config: Config
    base: list[File]
    partials: list[tuple[File, int]]  # each with the number of its source
    other_inputs: dict[str, list[File]]
    custom_kernels: CustomKernels
    notes: list[str]
    shares: dict[str, int]
    fail_in_job: bool = False  # where Snakemake runs no hooks, only a failed job makes the run fail

    @property
    def folder(self) -> Path:
        return work_folder(self.config.output) / self.name

    @property
    def draft(self) -> Path:
        """The release while it is being built."""
        return self.folder / "release"

    @property
    def cache(self) -> Cache:
        return cache_of(self.config)

    @property
    def input_bytes(self) -> int:
        return sum(file.size for file in self.base) + sum(file.size for file, _ in self.partials)

    def memory_mb(self) -> int:
        """A job holds one file and its partials at a time, a header for each file, and at most the whole ledger."""
        largest = max((file.size for file in self.base), default=0)
        incoming = sum(file.size for file, _ in self.partials)
        return 500 + (16 * largest + 2 * incoming // self.shares["update"]) // _MEGABYTE + len(self.base) // 40

    def minutes(self, stage: str | None = None) -> int:
        return 10 + self.input_bytes // (self.shares[stage] if stage else 1) // (64 * _MEGABYTE)

    def save(self) -> None:
        write(self.folder / "plan.bin", self)


def work_folder(output: str) -> Path:
    return Path(output, "work")


def cache_of(config: Config) -> Cache:
    return Cache(os.path.join(config.output, "cache"))


@cache
def load_night(folder: str) -> Night:
    return read(Path(folder, "plan.bin"), Night)


def write(path: str | Path, record: object) -> None:
    files.write_atomically(path, packing.pack(record))


def read(path: str | Path, kind: type[T]) -> T:
    return packing.unpack(Path(path).read_bytes(), kind)


def versions() -> dict[str, str]:
    from importlib.metadata import version  # slow to import, and most jobs never ask

    return {name: version(name) for name in ("tunemerge", *_LIBRARIES)}


def portable_settings(config: Config) -> dict[str, Any]:
    """The settings that shape a release. Paths are left out, since content stands for them."""
    settings: dict[str, Any] = msgspec.to_builtins(config)
    for key in ("base", "output", "keep_releases", "workload"):
        del settings[key]
    settings["partials"] = [
        {k: v for k, v in msgspec.to_builtins(each).items() if k != "path"} for each in config.sources
    ]
    settings["compile"]["fit"] = bool(config.compile.fit)
    del settings["compile"]["custom_kernels"]
    settings["overrides"] = dict(sorted(settings["overrides"].items()))
    return settings


def survey(config: Config, digests: Digests, faults: Faults) -> Night:
    """Lists and hashes every input. What is missing goes to `faults`, and the plan is then only good for checking."""
    output = os.path.abspath(config.output)
    base_root = os.path.realpath(config.base)  # `base` may be the current release, whose link is about to move
    if Path(output).resolve().is_relative_to(base_root):
        faults.messages.append(f"{config.output}: lies inside the base, which is never written to. Set another output.")
    base: list[File] = []
    with faults.collect():
        root = config.base if os.path.abspath(config.base) == base_root or not os.path.isdir(base_root) else base_root
        base = digests.describe(files.list_files(root, _NEVER_COPIED.__contains__), faults)
    sources = find_partials([source.path for source in config.sources], faults, outside=output)
    source_of = {found.label: found.source for found in sources.files}
    partials = digests.describe({found.label: found.location for found in sources.files}, faults)
    other: dict[str, list[File]] = {}
    custom_kernels = CustomKernels()
    with faults.collect():
        custom_kernels = CustomKernels.find(config.compile.custom_kernels, base_root)
    with faults.collect():
        if config.compile.fit:
            other["installed_library"] = digests.describe(list_library(config.compile.fit), faults)
            if Path(output).resolve().is_relative_to(Path(config.compile.fit).resolve()):
                faults.messages.append(f"{config.output}: lies inside the installed library. Set another output.")
    if config.workload:
        other["workload"] = digests.describe({"workload": config.workload}, faults)
    contents = [[(file.path, file.digest) for file in group] for group in (base, partials, *other.values())]
    identity = (
        contents,
        source_of,
        sources.notes,
        custom_kernels.digest,
        portable_settings(config),
        code_digest(),
        versions(),
    )
    digest = files.digest(packing.pack(identity))[:16]
    return Night(
        name=f"{digest[:8]}-{os.urandom(3).hex()}",
        digest=digest,
        config=config,
        base=base,
        partials=[(file, source_of[file.path]) for file in partials],
        other_inputs=other,
        custom_kernels=custom_kernels,
        notes=sources.notes,
        shares=_shares(config, base, partials),
    )


def _shares(config: Config, base: list[File], partials: list[File]) -> dict[str, int]:
    cache = cache_of(config)
    total = sum(file.size for file in base)
    names = {os.path.basename(file.path) for file in partials}
    namesakes = [file.size for file in base if os.path.basename(file.path) in names]
    touched = sum(file.size for file in partials) + sum(sorted(namesakes, reverse=True)[: len(partials)])
    every = [config, *map(config.for_architecture, config.overrides)]
    is_whole_tree = any(each.prune == "all" or each.convert.create for each in every)
    unseen = sum(file.size for file in base if not cache.has(("header", file.digest)))
    work = {"update": touched + unseen * is_whole_tree, "translate": unseen + touched, "link": total}
    shares = {stage: min(max(-(-size // _SHARE_BYTES[stage]), 1), _MAX_SHARES) for stage, size in work.items()}
    return shares | ({"link": 1} if config.compile.fit else {})
