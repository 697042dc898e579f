"""The rule `prune`: the solutions that no row needs."""

from functools import partial
from pathlib import Path

from tunemerge.logic.tree import LogicFile
from tunemerge.merging.prune import prune
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.state import FileUpdate, Share, Text
from tunemerge.util.cache import Cache, Key
from tunemerge.util.errors import Faults


class _PruneKey(Key, frozen=True):
    path: str
    digest: str


def prune_share(night: Night, share: Share, folder: Path) -> Share:
    faults = Faults(share.remarks.bad_base)
    for item in share.items:
        if (file := item.file) and night.config.includes(file.header.architecture):
            scope = night.config.for_architecture(file.header.architecture).prune
            if scope == "all" or (scope == "touched" and item.is_touched):
                with faults.collect():
                    result = night.cache.memo(
                        _PruneKey(file.path, file.digest), FileUpdate, partial(_prune_file, file, night.cache)
                    )
                    item.file = result.text.store(folder, item.path) if result.text else file
                    say(f"{item.path}: {'pruned' if result.text else 'nothing to prune'}.")
    say(*faults.messages[len(share.remarks.bad_base) :])
    share.remarks.bad_base = faults.messages
    return share


def _prune_file(file: LogicFile, cache: Cache) -> FileUpdate:
    logic = file.load(cache)
    pruned = prune(logic)
    return FileUpdate(None if pruned is logic else Text.of(pruned, file.path))
