"""Taking the banned kernels out of a night's files. `merge` does it first, and `convert` for what it derives."""

from functools import partial

from tunemerge.compiler.unit import has_empty_table
from tunemerge.logic.text.write import dumps
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.bans import Bans, take_out
from tunemerge.night.plan import Night
from tunemerge.night.state import FileUpdate, Text
from tunemerge.util.cache import Key


class _BanKey(Key, frozen=True):
    path: str
    digest: str
    bans: Bans


def bans_for(night: Night, path: str, architecture: str) -> Bans:
    return Bans.for_file(night.config.ban, path, architecture)


def without_banned(night: Night, file: LogicFile) -> FileUpdate:
    bans = bans_for(night, file.path, file.header.architecture)
    if not bans.are_in(file, night.cache):
        return FileUpdate()
    return night.cache.memo(_BanKey(file.path, file.digest, bans), FileUpdate, partial(_take_out, file, bans))


def _take_out(file: LogicFile, bans: Bans) -> FileUpdate:
    logic, removals, hits = take_out(file.load(), bans, file.path)
    return FileUpdate(
        Text(dumps(logic, file.path), logic.header), removals, banned=hits, is_empty=has_empty_table(logic)
    )
