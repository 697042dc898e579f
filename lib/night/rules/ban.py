"""Taking the banned kernels out of a night's files. `merge` does it first, and `convert` for what it derives."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from tunemerge.logic.tree import LogicFile
from tunemerge.merging.bans import Bans, take_out
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.state import FileUpdate, Item, Remarks, Text
from tunemerge.util.cache import Key
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.wording import counted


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
    return night.cache.memo(_BanKey(file.path, file.digest, bans), FileUpdate, partial(_take_out, night, file, bans))


def _take_out(night: Night, file: LogicFile, bans: Bans) -> FileUpdate:
    left = take_out(file.load(night.cache), bans, file.path)
    return FileUpdate(Text.of(left.logic, file.path), left.removals, banned=left.hits, is_empty=left.is_emptied)


def take_out_banned(night: Night, item: Item, remarks: Remarks, faults: Faults, folder: Path) -> None:
    file, architecture = item.file, item.header.architecture
    update = FileUpdate()
    if file and night.config.includes(architecture):
        with faults.collect():
            update = without_banned(night, file)
    elif file:
        with suppress(InputError):
            if bans_for(night, item.path, architecture).are_in(file, night.cache):
                remarks.notes.append(f"{item.path} keeps a banned kernel, since `architectures` leaves it out.")
    if update.text:
        item.file, item.entries = update.text.store(folder, item.path), item.entries + update.entries
        item.banned, item.is_emptied = update.banned, update.is_empty
        say(f"{item.path}: {counted(len(update.banned), 'banned kernel')} taken out.")


def as_it_will_ship(night: Night, neighbour: LogicFile, folder: Path) -> LogicFile:
    """A neighbour without its banned kernels. It may be another share's, so each job takes them out itself."""
    with suppress(InputError):  # its own share reports that
        if text := without_banned(night, neighbour).text:
            return text.store(folder, neighbour.path)
    return neighbour
