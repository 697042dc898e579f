"""A night's dealings with its history: which files are its input, and which it adds.

The files of tonight's own runs are no input, since those runs are read afresh. So a night that adds to the history
leaves the next one, with the same partials, the same release. For the same reason, what was decided on tonight's
very base is no input, and nor is the record that tonight has left on an earlier run.
"""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from tunemerge.config.schema import Config
from tunemerge.logic.tree import may_be_logic
from tunemerge.measurements.history import DECIDED, Past, Topic, add_to, list_history, run_in, run_name, topic_in
from tunemerge.merging.pairing import Pair
from tunemerge.night.plan import HISTORY, Edit, Night, PartialFile
from tunemerge.release.output import OutputFolder
from tunemerge.review.nights import NightRecord, list_nights, store_night
from tunemerge.util import files, packing
from tunemerge.util.digests import Digests, File
from tunemerge.util.errors import Faults, InputError

_STAGED = ".measured"  # in the folder of each share of `merge`; hidden, so that no logic file has this path
_STAGED_RECORD = "night.json"  # in the work folder


def history_input(
    folder: str, config: Config, base: list[File], partials: list[PartialFile], digests: Digests, faults: Faults
) -> tuple[list[File], list[str]]:
    """The files that may bear on tonight, and notes."""
    with faults.collect():
        _require_a_lasting_place(folder, config)
        locations, notes, decided = list_history(folder)
        tonight, on_this_base = {each.run for each in partials}, f"{DECIDED}/{name_of_base(base)}/"
        earlier = {name: location for name, location in locations.items() if run_in(name) not in tonight}
        earlier |= {path: location for path, location in decided.items() if not path.startswith(on_this_base)}
        return digests.describe(earlier if partials else {}, faults), notes
    return [], []


def nights_input(
    config: Config, base: list[File], partials: list[PartialFile], edits: list[Edit], digests: Digests, faults: Faults
) -> list[File]:
    """The records of the other nights, oldest first."""
    nights = list_nights(config.history) if config.history else {}
    nights.pop(_name_of_night(config, base, partials, edits), None)
    return digests.describe({each.location.name: str(each.location) for each in nights.values()}, faults)


def _name_of_night(config: Config, base: list[File], partials: list[PartialFile], edits: list[Edit]) -> str:
    """What a night merges. With other settings, such as a hold after a look at its report, it is the same night."""
    offered = sorted({each.run for each in partials})
    edited = [(name_of_base(edit.since), name_of_base(edit.edited)) for edit in edits]
    return run_name([files.digest(packing.pack((name_of_base(base), offered, edited, config.chosen_architectures)))])


def name_of_base(base: list[File]) -> str:
    return run_name(f"{file.path}{file.digest}" for file in base if may_be_logic(file.path))


def _require_a_lasting_place(folder: str, config: Config) -> None:
    for role, place in {"the base": config.base, "the installed library": config.compile.fit}.items():
        if place and files.is_inside(folder, place):
            raise InputError(f"{folder}: lies inside {role}, which is never written to. Set another history.")
    output = OutputFolder(config.output)
    ours = (output.path / "releases", output.work(""), output.cache)
    if files.is_inside(config.output, folder) or any(files.is_inside(folder, place) for place in ours):
        raise InputError(f"{folder}: would mix with the releases and the work of {config.output}. Set another history.")


def place_for_holds(config: Config) -> str:
    """The working directory, where it decides whether a hold covers a remembered source."""
    patterns = (os.path.expanduser(hold.source) for hold in config.hold if hold.source)
    return os.getcwd() if config.history and any(map(os.path.isabs, patterns)) else ""


class Pasts:
    def __init__(self, night: Night) -> None:
        self._config = night.config
        self._runs = {each.file.path: (each.file.location, each.run) for each in night.partials}
        self._by_topic = defaultdict(list)
        for file in night.other_inputs.get(HISTORY, ()):
            self._by_topic[topic_in(file.path), file.path.startswith(f"{DECIDED}/")].append(file)

    def of(self, pair: Pair) -> Past | None:
        config, architecture = self._config, pair.header.architecture
        if not config.history:
            return None
        topic = Topic.of(pair.header)
        holds = {number: hold for number, hold in enumerate(config.hold) if hold.fits_file(pair.path, architecture)}
        runs = {path: self._runs[path] for each in pair.partials if (path := each.file.path) in self._runs}
        measured, decided = (self._by_topic[str(topic), is_decided] for is_decided in (False, True))
        return Past(topic, measured, holds, runs, decided, place_for_holds(config))


def stage(new_files: Mapping[str, bytes], share_folder: Path) -> None:
    """They wait in the work folder until the gates have passed."""
    for name, data in new_files.items():
        files.write_atomically(share_folder / _STAGED / name, data)


def stage_record(night: Night, record: NightRecord) -> None:
    files.write_atomically(night.folder / _STAGED_RECORD, record.encode())


def remember_published(night: Night) -> None:
    """Adds the night's record to the history. Only a night whose release is `current` may leave one."""
    if night.config.history and (staged := night.folder / _STAGED_RECORD).exists():
        name = _name_of_night(night.config, night.base, night.partials, night.edits)
        store_night(night.config.history, name, staged.read_bytes())


def remember(night: Night) -> None:
    """Adds the staged files to the history."""
    if night.config.history:
        add_to(night.config.history, sorted(night.folder.glob(f"merged/*/{_STAGED}/[!.]*")), name_of_base(night.base))
