"""The plan of one night: its inputs by content, the name of its release, and how its work is shared out."""

import os
import posixpath
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from tunemerge.config.schema import Config
from tunemerge.logic.tree import LogicFile, identify
from tunemerge.release.manifest import BaseCommit
from tunemerge.release.output import OutputFolder
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util.cache import Cache
from tunemerge.util.digests import File
from tunemerge.util.errors import UnknownKindError

BENCHMARK_DATA, HISTORY, NIGHTS = "benchmark_data", "history", "nights"  # groups of `other_inputs`


def library_group(source: int) -> str:
    """The group of `other_inputs` that has the files of a source's `library`."""
    return f"library_of_source_{source + 1}"


class PartialFile(Struct, frozen=True):
    file: File
    source: int  # its number in `partials`
    holds: tuple[int, ...]  # the numbers of the holds whose `source` it fits
    folders: tuple[str, ...] = ()  # the end of its path, as far as that can decide its pairing
    data: tuple[str, ...] | None = None  # the paths of its benchmark data; None if its run has kept none
    run: str = ""  # its name in a history


class Edit(Struct, frozen=True):
    """A source with a `since`. Each file has its path in its own tree."""

    source: int  # its number in `partials`
    edited: list[File]
    since: list[File]
    holds: dict[str, tuple[int, ...]]  # by path, the numbers of the holds whose `source` it fits
    roots: list[str]  # where the two trees really lie

    @property
    def label(self) -> str:
        """The edit's name in a release, which holds no locations."""
        return f"source-{self.source + 1}"


class Shares(Struct, frozen=True):
    """The number of jobs that each stage is cut into. It never changes the release."""

    update: int = 1  # merge, prune, convert, review and impact
    translate: int = 1
    link: int = 1


class Night(Struct, frozen=True, kw_only=True):
    digest: str  # of the inputs, the settings and the code: the name of the release
    config: Config
    base: list[File]
    partials: list[PartialFile]
    edits: list[Edit]
    base_commit: BaseCommit | None
    source_folders: list[str]
    other_inputs: dict[str, list[File]]
    custom_kernels: CustomKernels
    notes: list[str]
    shares: Shares
    cache: Cache
    checkout_version: str | None = None  # of the hipBLASLt checkout round the base, where `auto` goes by it

    @property
    def output(self) -> OutputFolder:
        return OutputFolder(self.config.output)

    @property
    def folder(self) -> Path:
        return self.output.work(self.digest)

    @property
    def edited_folder(self) -> Path:
        return self.folder / "edited"

    @property
    def logic_files(self) -> list[File]:
        of_edits = [file for edit in self.edits for file in (*edit.since, *edit.edited)]
        return [*of_edits, *self.base, *(partial.file for partial in self.partials)]

    @property
    def input_bytes(self) -> int:
        return sum(file.size for file in self.logic_files)

    @property
    def publishes_faults(self) -> bool:
        """Whether a release can tell of a bad file: of one that was skipped, or that fitting need not compile."""
        return self.config.on_bad_input == "skip" or bool(self.config.compile.fit)

    def identify(self, file: File, tree: str = "") -> LogicFile | None:
        """Reads an input's header, and settles what messages call the file. `tree` is the label of its edit.

        A release is the same wherever it is made, so a message that can reach one has the file's name there.
        Any other ends the night, and has the location.
        """
        name = posixpath.join(tree, file.path)
        try:
            return identify(file, self.cache, alias=name if self.publishes_faults else "")
        except UnknownKindError as error:
            raise UnknownKindError(f"{name}: {error.reason}") from None

    def benchmark_data(self) -> dict[str, list[File]]:
        """The benchmark data of each partial that lies in a tuning run, by the partial's path."""
        by_path = {file.path: file for file in self.other_inputs.get(BENCHMARK_DATA, ())}
        return {
            each.file.path: [by_path[path] for path in each.data] for each in self.partials if each.data is not None
        }

    @property
    def input_locations(self) -> list[str]:
        return [file.location for group in (self.logic_files, *self.other_inputs.values()) for file in group]

    def input_places(self) -> set[Path]:
        """Where the inputs really lie. Nothing that holds one of these may be removed."""
        locations = self.input_locations
        places = {*map(os.path.dirname, locations), *filter(os.path.islink, locations), self.custom_kernels.folder}
        return {Path(place).resolve() for place in places if place is not None}


def portable_settings(config: Config) -> dict[str, Any]:
    """The settings that shape a release. Paths are left out, since content stands for them."""
    settings: dict[str, Any] = msgspec.to_builtins(config)
    for key in ("base", "output", "keep_releases", "workload"):
        del settings[key]
    settings["partials"] = [msgspec.to_builtins(each) for each in config.sources]
    for source in settings["partials"]:
        del source["path"]
        source["since"], source["library"] = bool(source["since"]), bool(source["library"])
    settings["compile"]["fit"] = bool(config.compile.fit)
    settings["history"] = bool(config.history)
    del settings["compile"]["custom_kernels"]
    settings["overrides"] = dict(sorted(settings["overrides"].items()))
    return settings
