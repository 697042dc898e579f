"""What a plan's folder says of itself, to a later plan in the same folder and to `apply`."""

import os
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import product
from pathlib import Path

import msgspec

from tunemerge.gemm.hardware import REAL_CHIP_IDS, is_selected_by_chip
from tunemerge.installed.install import Install
from tunemerge.library import reader
from tunemerge.runtime.requests import Request
from tunemerge.runtime.select import architectures_at
from tunemerge.util import files
from tunemerge.util.wording import counted, listed

RECORD, RESULTS, CHECKSUMS = "plan.json", "results", "library.sha256"
TASKS, LEFT_OUT = OWN_TABLES = "tasks.csv", "left_out.csv"
FORMAT = 2
_SHARDS_NAMED = 8
_MOST_CUS = 512

_Gpu = tuple[str, int | None, bool, str | None]  # its architecture, CU count, whether it is an APU, and its chip


class PlanRecord(msgspec.Struct, kw_only=True, omit_defaults=True):
    format: int
    build: str = ""  # of the library that is searched
    architecture: str | None = None
    cu_count: int | None = None
    is_apu: bool = False
    chip_id: str | None = None
    workspace: int | None = None  # if the user stated one
    searched: str = ""  # format 1 has only this digest, of the GPU and of the sizes of the library's files
    files: dict[str, str]  # the digest of each file that `plan` wrote
    searches: list[list[str]]  # for each shard, the names of the results of its searches
    configs: list[list[str]]  # and of its Tensile configs

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    @classmethod
    def load(cls, folder: str | Path) -> "PlanRecord | None":
        path = Path(folder, RECORD)
        return files.read_versioned(path, cls, FORMAT, "Move it away.") if path.is_file() else None

    def is_for(self, library: Install, gpu: Request | None = None) -> bool:
        """Whether its searches are of this build and, if one is given, on this GPU."""
        stated = gpu and (gpu.architecture, gpu.cu_count, gpu.is_apu, gpu.chip_id)
        if self.architecture:
            own = (self.architecture, self.cu_count, self.is_apu, self.chip_id)
            return self.build == library.build(self.architecture) and stated in (None, own)
        gpus = [stated] if stated else _all_gpus(architectures_at(library.folder))
        sizes = cache(lambda architecture: _sizes(os.path.dirname(library.files[library.root_for(architecture)])))
        return any(files.digest(f"{ascii(each)[:-1]}, {sizes(each[0])})".encode()) == self.searched for each in gpus)


def _sizes(folder: str) -> str:
    return ascii(sorted((name, os.path.getsize(path)) for name, path in reader.list_library(folder).items()))


def _all_gpus(architectures: Iterable[str]) -> Iterator[_Gpu]:
    for architecture in architectures:
        chips = (None, *REAL_CHIP_IDS) if is_selected_by_chip(architecture) else (None,)
        yield from product([architecture], (None, *range(1, _MOST_CUS + 1)), (False, True), chips)


def plan_around(location: str) -> Path | None:
    """Where the plan lies, if the file is where a shard would put a result."""
    folder = Path(os.path.abspath(location)).parent
    return folder.parent.parent if folder.name == RESULTS else None


def results_in(folder: str | Path) -> dict[str, str]:
    """The paths of a plan's results, by name. A result stays where it is when its task goes to another shard."""
    return {path.name: path.relative_to(folder).as_posix() for path in sorted(Path(folder).glob(f"*/{RESULTS}/*"))}


def notes_on_unfinished(sources: Iterable[str], damaged: Collection[str] = ()) -> Iterator[str]:
    """Notes on the sources that are unfinished plans. A user may run only the searches, or only the configs."""
    for folder in sources:
        if not (record := PlanRecord.load(folder)):
            continue
        done = results_in(folder).keys() - set(damaged)
        for what, shards in (("task", record.searches), ("Tensile config", record.configs)):
            missing = [number for number, names in enumerate(shards) for name in names if name not in done]
            if 0 < len(missing) < (planned := sum(map(len, shards))):
                where = [os.path.join(folder, str(number)) for number in sorted(set(missing))]
                yield (
                    f"No result yet for {len(missing):,} of {counted(planned, what)}, in "
                    f"{listed(where, _SHARDS_NAMED)}. Run the script there again, and then apply again."
                )
