"""What the Snakefile calls: choosing the config, planning the night, and telling the outcome."""

import fcntl
import glob
import os
import shutil
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NoReturn

from msgspec.structs import replace

from tunemerge import files, release
from tunemerge.config import Config
from tunemerge.config_reader import read_config
from tunemerge.errors import Faults, InputError, describe_os_error
from tunemerge.locations import DEFAULT_CONFIG, workflow_root
from tunemerge.logic.values import thaw
from tunemerge.logic.yaml_text import parse_file_text
from tunemerge.night.inputs import Digests
from tunemerge.night.plan import Night, cache_of, load_night, read, survey, work_folder
from tunemerge.tree import identify, may_be_logic

OUTCOME = "outcome.bin"


class Run:
    """One start of Snakemake. A job on a cluster starts it again, and then finds the plan on disk."""

    def __init__(self, given: Mapping[str, Any], config_files: Sequence[object], *, is_main: bool) -> None:
        self._faults = Faults()
        self._planned: Night | None = None
        self._targets: list[str] | None = None
        self._lock: IO[bytes] | None = None
        config = None
        with self._faults.collect():
            config = _choose_config(given, config_files, self._faults)
        self.config = config or self._stop()
        self.work = str(work_folder(self.config.output))
        self.report = Path(self.config.output, "current", "reports", "report.html")
        if is_main:
            self._digests = Digests(cache_of(self.config))
            self._planned = survey(self.config, self._digests, self._faults)
            if self._faults.messages:
                _find_more_faults(self._planned, self._faults)
                self._stop()

    def _stop(self) -> NoReturn:
        _say([f"error: {fault}" for fault in dict.fromkeys(self._faults.messages)] + ["Nothing was published."])
        os._exit(1)  # Snakemake would wrap an exception in a traceback

    def night(self, name: str) -> Night:
        return self._planned if self._planned and self._planned.name == name else load_night(f"{self.work}/{name}")

    def shares(self, name: str, stage: str) -> range:
        return range(self.night(name).shares[stage])

    def targets(self, *, executes: bool, has_hooks: bool) -> list[str]:
        """What is left to build: nothing if `current` is already this night's release."""
        night = self._planned
        if self._targets is None and night:
            try:
                if executes:
                    self._wait_for_other_runs()
                    self._digests.save()
                self._targets = [] if self._is_current(night) else [str(night.folder / OUTCOME)]
                if executes and self._targets:
                    shutil.rmtree(self.work, ignore_errors=True)
                    replace(night, fail_in_job=not has_hooks).save()
                elif executes:
                    _say([f"Nothing has changed: {self.config.output}/current is up to date."])
            except OSError as error:
                self._faults.messages.append(describe_os_error(error))
                self._stop()
        return self._targets or []

    def _wait_for_other_runs(self) -> None:
        """The lock ends with this process, however that ends, so it never needs clearing."""
        os.makedirs(self.config.output, exist_ok=True)
        self._lock = open(Path(self.config.output, ".lock"), "ab")  # noqa: SIM115
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _say([f"Another run is using {self.config.output}; waiting for it to end."])
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            os.makedirs(".snakemake/locks", exist_ok=True)  # the other Snakemake removed it, and this one expects it

    def _is_current(self, night: Night) -> bool:
        current = Path(self.config.output, "current")
        if current.exists() and not current.is_symlink():
            self._faults.messages.append(f"{current}: is not a link to a release. Move it away.")
            self._stop()
        return current.resolve().name == night.digest and not release.faults_of(current, trust_old_files=True)

    def finish(self) -> None:
        """Prints the headline, or each fault, and exits with 1 unless the release was published."""
        from tunemerge.night.publish import Outcome

        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):  # Snakemake's rate limiter leaves one, and exit would wait for it
                thread.cancel()
        path = self._planned.folder / OUTCOME if self._planned else None
        if path and path.exists() and path.stat().st_size:
            outcome = read(path, Outcome)
            _say(["", *outcome.lines])
            if not outcome.is_published:
                sys.exit(1)


def _say(lines: Sequence[str]) -> None:
    print(*lines, sep="\n", file=sys.stderr, flush=True)


def _choose_config(given: Mapping[str, Any], config_files: Sequence[object], faults: Faults) -> Config | None:
    """The named config; or else tunemerge.yaml here; or else, if no inputs are given, the example."""
    name = ", ".join(map(str, config_files)) or "--config"
    own: dict[str, Any] = {}
    if not config_files and os.path.exists(DEFAULT_CONFIG):
        name, own = DEFAULT_CONFIG, _read_yaml(DEFAULT_CONFIG)
    elif not config_files and not {"base", "partials"} & given.keys():
        _say(
            [f"No config was given, so this runs the example. `tunemerge init` writes a {DEFAULT_CONFIG} of your own."]
        )
        root = workflow_root()
        own = _read_yaml(root / "config" / "config.yaml")
        if root != Path.cwd().resolve():
            own |= {key: str(root / own[key]) for key in ("base", "workload")}
            own["partials"] = [glob.escape(str(root)) + f"/{path}" for path in own["partials"]]
    config = read_config(_overlay(own, given), name, faults)
    return config and _with_home_expanded(config)


def _overlay(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in over if isinstance(over[key], Mapping) and isinstance(under.get(key), Mapping)}
    return {**under, **over} | {key: _overlay(under[key], over[key]) for key in both}


def _with_home_expanded(config: Config) -> Config:
    def expand(record: Any, *keys: str) -> dict[str, str]:
        return {key: os.path.normpath(os.path.expanduser(path)) for key in keys if (path := getattr(record, key))}

    settings = replace(config.compile, **expand(config.compile, "custom_kernels", "fit"))
    return replace(config, compile=settings, **expand(config, "base", "output", "workload"))


def _read_yaml(path: str | Path) -> dict[str, Any]:
    settings = thaw(parse_file_text(files.read_text(path), path))
    if not isinstance(settings, dict):
        raise InputError(f"{path}: is not a mapping of settings. `tunemerge init` writes one to start from.")
    return settings


def _find_more_faults(night: Night, faults: Faults) -> None:
    """A night that cannot start still reads its logic, so that one run lists every fault."""
    for file in (*night.base, *(file for file, _ in night.partials)):
        with faults.collect():
            if may_be_logic(file.path) and (logic_file := identify(file, None)):
                logic_file.load()
