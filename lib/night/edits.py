"""Finding the two trees of each source that has a `since`."""

import os

from tunemerge.config.schema import Config, Source
from tunemerge.logic.tree import list_yaml
from tunemerge.night.plan import Edit
from tunemerge.release.output import is_made_by_a_night
from tunemerge.util.digests import Digests, File
from tunemerge.util.errors import Faults, InputError


def find_edits(config: Config, digests: Digests, faults: Faults) -> list[Edit]:
    edits = []
    for number, source in enumerate(config.sources):
        if source.since:
            with faults.collect():
                edits.append(_edit(config, number, source, source.since, digests, faults))
    return edits


def _edit(config: Config, number: int, source: Source, since: str, digests: Digests, faults: Faults) -> Edit:
    roots = _root(source.path), _root(since)
    edited, old = (_files(root, digests, faults) for root in roots)
    holds = {}
    for path in sorted({file.path for file in (*edited, *old)}):
        spelt = roots[0] if os.path.isfile(roots[0]) else os.path.join(roots[0], path)
        if fitting := tuple(at for at, hold in enumerate(config.hold) if hold.fits_source(spelt)):
            holds[path] = fitting
    return Edit(number, edited, old, holds, list(map(os.path.realpath, roots)))


def _root(path: str) -> str:
    """A release stands for its logic."""
    path = os.path.normpath(os.path.expanduser(path))
    if not os.path.exists(path):
        raise InputError(f"{path}: no such folder or file. With `since`, give one of each, and no glob.")
    return os.path.join(path, "logic") if is_made_by_a_night(path) else path


def _files(root: str, digests: Digests, faults: Faults) -> list[File]:
    found = list_yaml(root)
    if not found:  # which would read as an edit that removes, or adds, every file
        raise InputError(f"{root}: holds no logic files (*.yaml). Check the path.")
    # The folder may be reached through `current`, which is about to move.
    return digests.describe({path: os.path.realpath(location) for path, location in found.items()}, faults)
