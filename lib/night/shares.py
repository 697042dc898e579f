"""How a night is cut into jobs, and what each job asks of a cluster."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from tunemerge.config.schema import Config
from tunemerge.logic.tree import HeaderKey
from tunemerge.measurements.history import Past
from tunemerge.merging.pairing import Pair
from tunemerge.night.plan import NIGHTS, Night, Shares
from tunemerge.util.cache import Cache
from tunemerge.util.digests import File

_MEGABYTE = 1 << 20
# Each share is some seconds of work, against the third of a second that Snakemake needs to start a job.
_UPDATE_BYTES, _TRANSLATE_BYTES, _LINK_BYTES = 96 * _MEGABYTE, 128 * _MEGABYTE, 512 * _MEGABYTE
_MAX_SHARES = 48
# Memory, with a margin over what was measured. Snakemake and pandas take the first part.
_IDLE_MB = 500
_PER_BYTE_OF_THE_NIGHTS = 6
_PER_BYTE_OF_ONE_FILE = 16
_PER_BYTE_OF_A_MERGE = 8
_BYTES_PER_ROW = 1500
_BYTES_PER_MEASUREMENT = 400
_FILES_PER_MB = 40
_EMPTY_RUN_BYTES, _STORED_BYTES = 2000, 8  # of a history's file: what any has, and what a measurement adds


def count_shares(config: Config, base: Sequence[File], partials: Sequence[File], cache: Cache) -> Shares:
    """The shares of each stage, by the bytes that it will have to read.

    Files that the cache has seen cost next to nothing.
    """
    names = {os.path.basename(file.path) for file in partials}
    namesakes = sorted((file.size for file in base if os.path.basename(file.path) in names), reverse=True)
    touched = sum(file.size for file in partials) + sum(namesakes[: len(partials)])
    unseen = sum(file.size for file in base if not cache.has(HeaderKey(file.digest)))
    updates_whole_tree = any(each.prune == "all" or each.convert.create or each.ban for each in config.variants())
    return Shares(
        update=_shares(touched + unseen if updates_whole_tree else touched, _UPDATE_BYTES),
        translate=_shares(touched + unseen, _TRANSLATE_BYTES),
        link=1 if config.compile.fit else _shares(sum(file.size for file in base), _LINK_BYTES),
    )


def _shares(work: int, of_one_share: int) -> int:
    return min(max(math.ceil(work / of_one_share), 1), _MAX_SHARES)


def minutes(night: Night, shares: int) -> int:
    return 10 + night.input_bytes // shares // (64 * _MEGABYTE)


def memory_mb(night: Night) -> int:
    """The memory of a job that holds one file at a time, the header of every file, and earlier nights' open rows."""
    largest = max((file.size for file in night.logic_files), default=0)
    backlog = _PER_BYTE_OF_THE_NIGHTS * sum(file.size for file in night.other_inputs.get(NIGHTS, ()))
    return _IDLE_MB + (_PER_BYTE_OF_ONE_FILE * largest + backlog) // _MEGABYTE + len(night.logic_files) // _FILES_PER_MB


def merge_memory_mb(pairs: Iterable[Pair], past_of: Callable[[Pair], Past | None]) -> int:
    """What merging adds: a file with its history and all of its partials at once, and the ledger of the whole night."""
    heaviest = ledger_rows = 0
    for pair in pairs:
        rows = sum(_rows(partial.file) for partial in pair.partials)
        ledger_rows += rows
        base_rows = _rows(pair.base) if pair.base else 0
        remembered = _BYTES_PER_MEASUREMENT * _measurements(past_of(pair), rows)
        heaviest = max(heaviest, _PER_BYTE_OF_A_MERGE * pair.size + _BYTES_PER_ROW * base_rows + remembered)
    return (heaviest + _BYTES_PER_ROW * ledger_rows) // _MEGABYTE


def _measurements(past: Past | None, rows: int) -> int:
    """An estimate of what a merge recalls. Of each run, that is at most the kernel of each row and that of the base."""
    stored = (max(file.size - _EMPTY_RUN_BYTES, 0) // _STORED_BYTES for file in (past.history if past else ()))
    return sum(min(count, 2 * rows) for count in stored)


def _rows(file: File) -> int:
    """An estimate of a file's rows. Each has two such lists, as tuning writes it."""
    return Path(file.location).read_bytes().count(b"- [") // 2
