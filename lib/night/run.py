"""What the Snakefile calls: it takes the output's lock, plans the night, and finds the work of an earlier attempt."""

import atexit
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tunemerge.config.choice import choose_config, is_the_example
from tunemerge.config.schema import Config
from tunemerge.logic.tree import identify, may_be_logic
from tunemerge.night import shares
from tunemerge.night.history import remember, remember_published
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.survey import survey
from tunemerge.release.output import PLAN, OutputFolder
from tunemerge.release.sharing import Inspection, describe_spread
from tunemerge.util import files, packing
from tunemerge.util.cache import Cache
from tunemerge.util.digests import Digests
from tunemerge.util.errors import FAILURES, Faults, InputError, UnknownKindError, describe_failure
from tunemerge.util.locations import DEFAULT_CONFIG
from tunemerge.util.wording import listed

_PUBLISHED = "published.txt"
_MERGE_MEMORY = "gathered/memory_mb.txt"
_NAMES_SHOWN = 3


class WorkflowRun:
    """One start of Snakemake. A job on a cluster starts it again, and finds the plan by `variable`."""

    night: Night
    folder: Path

    def __init__(
        self, given: Mapping[str, Any], config_files: Sequence[object], *, is_main: bool, is_dry_run: bool
    ) -> None:
        faults = Faults()
        self._is_current = False
        paths = list(map(str, config_files))
        try:
            config = choose_config(given, paths, faults)
            if config is None:
                raise InputError(*faults.messages)
            self.variable = f"TUNEMERGE_NIGHT_{files.digest(config.output.encode())[:8]}"
            if is_main:
                if is_the_example(given, paths):
                    say(f"No config was given, so this runs the example. `tunemerge init` writes a {DEFAULT_CONFIG}.")
                self._begin(config, faults, is_dry_run)
                os.environ[self.variable] = self.night.digest
            else:
                self.folder = OutputFolder(config.output).work(os.environ[self.variable])
                self.night = packing.read(self.plan, Night)
        except FAILURES as error:
            lines = [f"error: {fault}" for fault in dict.fromkeys(faults.messages + describe_failure(error))]
            sys.exit("\n".join([*lines, "Nothing was published."]))

    def _begin(self, config: Config, faults: Faults, is_dry_run: bool) -> None:
        output = OutputFolder(config.output)
        read_only = {"the base": config.base, "the installed library": config.compile.fit}
        faults.messages += output.faults({role: folder for role, folder in read_only.items() if folder})
        if not (is_dry_run or faults.messages):
            _hold_lock(output.path.absolute())  # before the survey, since the other run may change the inputs
        digests = Digests(Cache.at(output.cache))
        night = survey(config, digests, faults)
        if faults.messages:
            _find_more_faults(night, faults)
            faults.raise_any()
        _name_empty_sources(night)
        current = inspect_current(night)
        self._is_current = current.is_whole and Path(current.release).name == night.digest
        inspected_earlier = Inspection.load(night.folder)
        # The work so far may share a file that has been altered since.
        earlier = self._earlier_attempt(night) if current.altered == inspected_earlier.altered else None
        self.night, self.folder = earlier or night, night.folder
        if is_dry_run:
            if earlier is None and self.folder.exists():  # a real run would start afresh
                self.folder = self.folder.with_suffix(".new")
            return
        digests.save()
        if earlier is None:
            output.discard_work(night.digest)
            packing.write(self.plan, night)
        if earlier is None or current != inspected_earlier:
            current.save(night.folder)
        if self._is_current:
            remember(night)  # a history that is new, or was emptied, is no reason for another release
            remember_published(night)
            say(f"Nothing has changed: {config.output}/current is up to date.")
            if not self.published.exists():
                self.published.touch()

    def _earlier_attempt(self, night: Night) -> Night | None:
        """The plan under which the work folder was begun, if its work still holds."""
        if (night.folder / _PUBLISHED).exists() and not self._is_current:  # the release shares its files with the work
            return None
        try:
            earlier = packing.read(night.folder / PLAN, Night)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
        # The cache has filled since, so the shares may differ. Inputs that have moved make the records useless.
        return earlier if replace(night, shares=earlier.shares) == earlier else None

    @property
    def plan(self) -> Path:
        return self.folder / PLAN

    @property
    def published(self) -> Path:
        return self.folder / _PUBLISHED

    @property
    def merge_memory(self) -> Path:
        return self.folder / _MERGE_MEMORY

    def final_files(self) -> list[str]:
        """What the target `all` asks for. A dry run cannot leave the mark that says that nothing is left."""
        return [] if self._is_current and not self.published.exists() else [str(self.published)]

    def current_report(self) -> list[str]:
        """The last release's report, which `snakemake --report` shows whatever has changed since."""
        report = self.night.output.current / "reports" / "report.html"
        return [str(report)] if report.exists() else []

    def shared_paths(self) -> dict[str, str]:
        """What the nodes of a cluster must see, each with its role."""
        night, config = self.night, self.night.config
        sources = [*night.source_folders, *(source.path for source in config.sources)]
        by_role: dict[str, list[str | None]] = {
            "the output": [str(self.plan)],  # a node may have a folder of that name, but not this file
            "the base": [config.base],
            "a source": [*sources, *(root for edit in night.edits for root in edit.roots)],
            "a library": [config.compile.fit, *(source.library for source in config.sources)],
            "the history": [config.history],
            "the workload": [config.workload],
            "the custom kernels": [night.custom_kernels.folder],
        }
        return {path: role for role, paths in by_role.items() for path in paths if path}

    def memory_mb(self) -> int:
        """A job's memory.

        Snakemake asks again before it starts a job, when `gather` has found out what the merges need.
        """
        for_merging = int(self.merge_memory.read_text()) if self.merge_memory.exists() else 0
        return shares.memory_mb(self.night) + for_merging

    def minutes(self, share_count: int = 1) -> int:
        return shares.minutes(self.night, share_count)


@cache  # a workflow that imports this one reads its Snakefile once for each `use rule`
def _hold_lock(output: Path) -> None:
    until_exit = ExitStack()
    until_exit.enter_context(OutputFolder(str(output)).lock())
    atexit.register(until_exit.close)


def inspect_current(night: Night) -> Inspection:
    """Finds what tonight's release may share with the current one, and tells of any edit there."""
    current = night.output.inspect_current(night.input_locations)
    if current.altered:
        warning = f"warning: {night.output.current} was edited in {listed(current.altered, _NAMES_SHOWN)}."
        say(" ".join([warning, *describe_spread(current), "Tonight's release is built from its inputs alone."]))
    return current


def _name_empty_sources(night: Night) -> None:
    """Tells the terminal which sources are empty. The report knows a source only by its number."""
    busy = {partial.source for partial in night.partials} | {edit.source for edit in night.edits}
    empty = [f"{at + 1}, {source.path}" for at, source in enumerate(night.config.sources) if at not in busy]
    if len(empty) == 1:
        say(f"note: source {empty[0]}, has no files tonight.")
    elif empty:
        say(f"note: these sources have no files tonight: {'; '.join(empty)}.")


def _find_more_faults(night: Night, faults: Faults) -> None:
    """Reads the logic of a night that cannot start, so that one run lists every fault."""
    base = [file for file in night.base if may_be_logic(file.path)]
    for file in (*base, *(partial.file for partial in night.partials)):
        with faults.collect(), suppress(UnknownKindError):
            if logic_file := identify(file, None):
                logic_file.load()
