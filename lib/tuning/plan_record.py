"""What a plan's folder says of itself, to a later plan in the same folder and to `apply`."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.wording import counted, listed

RECORD, RESULTS = "plan.json", "results"
FORMAT = 1
_SHARDS_NAMED = 8


class PlanRecord(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    searched: str  # a digest that stands for the library and the GPU
    files: dict[str, str]  # the digest of each file that `plan` wrote
    searches: list[list[str]]  # for each shard, the names of the results of its searches
    configs: list[list[str]]  # and of its Tensile configs

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    @classmethod
    def load(cls, folder: str | Path) -> "PlanRecord | None":
        path = Path(folder, RECORD)
        if not path.is_file():
            return None
        data = files.read_bytes(path)
        try:
            if (stored := msgspec.json.decode(data, type=_Format).format) > FORMAT:
                raise InputError(f"{path}: has format {stored}, which is newer than this tunemerge. Upgrade it.")
            return msgspec.json.decode(data, type=cls)
        except msgspec.DecodeError as error:
            raise InputError(f"{path}: is not the record of a plan ({error}). Move it away.") from None


class _Format(msgspec.Struct):
    format: int


def results_in(folder: str | Path) -> dict[str, str]:
    """Their paths in it, by name. A task that a later plan gives to another shard keeps its result where it is."""
    return {path.name: path.relative_to(folder).as_posix() for path in sorted(Path(folder).glob(f"*/{RESULTS}/*"))}


def notes_on_unfinished(sources: Iterable[str]) -> Iterator[str]:
    """For those sources that are plans. A user may run only the searches, or only the configs."""
    for folder in sources:
        if not (record := PlanRecord.load(folder)):
            continue
        done = results_in(folder)
        for what, shards in (("task", record.searches), ("Tensile config", record.configs)):
            missing = [number for number, names in enumerate(shards) for name in names if name not in done]
            if 0 < len(missing) < (planned := sum(map(len, shards))):
                where = [os.path.join(folder, str(number)) for number in sorted(set(missing))]
                yield (
                    f"No result yet for {len(missing):,} of {counted(planned, what)}, in "
                    f"{listed(where, _SHARDS_NAMED)}. Run the script there again, and then apply again."
                )
