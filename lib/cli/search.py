"""`tunemerge search`, which a plan's scripts and `tune` run."""

import os
import signal
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from tunemerge.cli.arguments.commands import search_options
from tunemerge.cli.messages import tell
from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.hardware import without_revision
from tunemerge.gemm.shape import SIDES
from tunemerge.installed.install import Install
from tunemerge.installed.machine import has_paired_cus, machine_gpus, rocm_program, visible_devices
from tunemerge.planning.record import RESULTS, Job, PlanRecord
from tunemerge.release.applied import install_of
from tunemerge.runtime.logged_calls import LibraryOnGpu
from tunemerge.runtime.requests import Request
from tunemerge.search.bench import BenchFailed, OutOfTime, Runner
from tunemerge.search.shard import Searches, Shard, has_logic
from tunemerge.tuned import record
from tunemerge.tuned.record import Line
from tunemerge.util import files
from tunemerge.util.cache import Cache
from tunemerge.util.errors import InputError, RunError
from tunemerge.util.locking import locked
from tunemerge.util.unused import Unused
from tunemerge.util.wording import as_duration, counted

_BENCHES: dict[Dialect, str] = {"tensile": "rocblas-bench", "tensilelite": "hipblaslt-bench"}
# These would change the search, or write over the log of the workload.
_UNSET = ("HIPBLASLT_LOG_", "HIPBLASLT_TUNING_", "ROCBLAS_LAYER", "ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH")
_PATIENCE_SECONDS = 60
_FAILURES_IN_A_ROW = 3  # then the GPU or the program is at fault


def run(args: Namespace) -> None:
    words = [word for word in args.words if word != "--tensile"]
    device = int(words.pop(0)) if words and words[0].isdecimal() else None
    own, options = search_options().parse_known_args(words)
    if options and not options[0].startswith("-"):
        args.usage_error(f"{options[0]!r} is neither a device's number nor an option")
    shard = Shard(Path(os.path.abspath(args.shard)))
    variables = _variables(device)
    require_gpus(shard.plan.architecture or "", shard.plan.cu_count, [device or 0])
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the bench is stopped too
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with locked(shard.folder / ".lock"):
        if "--tensile" in args.words:
            tell("note", Unused.NO_SEARCH.notes({"--budget": own.budget, "--timeout": own.timeout}))
            failures = _run_configs(shard, options, variables)
        else:
            failures = _run_searches(shard, own, options, variables)
    if failures:
        raise InputError(*failures, f"{shard.folder}: {len(failures):,} failed. Run it again to retry only those.")


def _variables(device: int | None) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_UNSET)}
    if device is None:
        return variables
    visible = visible_devices()
    if visible is not None and device >= len(visible):
        raise InputError(f"There is no device {device} among the visible ones. Count them from 0.")
    return variables | {"HIP_VISIBLE_DEVICES": visible[device] if visible else str(device)}


def require_gpus(architecture: str, cu_count: int | None, devices: Sequence[int]) -> None:
    """Where `rocminfo` lists GPUs, the devices must be of the planned kind."""
    gpus, planned = machine_gpus(), f"{architecture}{f' with {cu_count} CUs' if cu_count else ''}"
    for device in devices if gpus else ():
        if device >= len(gpus):
            visible = counted(len(gpus), "visible GPU")
            raise InputError(f"There is no device {device} among {visible}. Count them from 0.")
        gpu = gpus[device]
        counts = (None, gpu.cu_count, gpu.cu_count * (1 + has_paired_cus(gpu.architecture)))
        if gpu.architecture != without_revision(architecture) or cu_count not in counts:
            raise InputError(f"The plan is for {planned}, and device {device} is {gpu}. Use such a GPU, or plan again.")


def bench_program(dialect: Dialect) -> str:
    return _program("TUNEMERGE_BENCH", _BENCHES[dialect])


def _program(variable: str, name: str) -> str:
    name = os.environ.get(variable) or name
    if not (path := rocm_program(name)):
        raise InputError(f"{name} is not found. Set {variable} to its path.")
    return os.path.abspath(path)


def _run_configs(shard: Shard, options: Sequence[str], variables: dict[str, str]) -> list[str]:
    if not shard.configs:
        print("This shard has no Tensile config.")
    failures = []
    for name in shard.unfinished(shard.configs, has_logic):
        print(f"running {name}", flush=True)
        if why := shard.run_config(name, [_program("TUNEMERGE_TENSILE", "Tensile"), *options], variables):
            failures.append(f"{name} has no result: {why}.")
    return failures


def _run_searches(shard: Shard, own: Namespace, options: Sequence[str], variables: dict[str, str]) -> list[str]:
    deadline, plan = time.monotonic() + (own.budget or float("inf")), shard.plan
    library = os.environ.get("TUNEMERGE_LIBRARY") or plan.library
    if not os.path.isdir(library):
        raise InputError(f"{library} is no folder. Set TUNEMERGE_LIBRARY to where that library is here.")
    install, failures = _planned_install(plan, library), []
    names = shard.unfinished(shard.searches, lambda path: record.whole_record(path) is not None)
    dialect = LibraryOnGpu.open(library, Request(plan.architecture or "")).dialect
    if options and dialect == "tensile":
        raise InputError(f"rocblas-bench is given records, and then heeds no option. Leave out {options[0]}.")
    program = bench_program(dialect)
    with tempfile.TemporaryDirectory(prefix="tunemerge-") as scratch:
        runner = Runner(program, options, variables, Path(scratch), own.timeout or _PATIENCE_SECONDS, deadline)
        searches, in_a_row = Searches(shard, Install(library), install, runner), 0
        for done, name in enumerate(names):
            try:
                lines = searches.run(name)
            except OutOfTime:
                tasks = counted(len(names) - done, "task")
                searches.notes.append(f"The budget is spent, with {tasks} left. Run it again to go on.")
                break
            except BenchFailed as error:
                failures.append(f"{name} has no result: {error}")
                if (in_a_row := in_a_row + 1) == _FAILURES_IN_A_ROW:
                    break
            else:
                _planned_install(plan, library)
                files.write_atomically(shard.folder / RESULTS / name, record.dumps(lines))
                left, in_a_row = sum(plan.jobs[each].cost for each in names[done + 1 :]), 0
                place = f"shard {shard.folder.name}, {done + 1} of {len(names)}, about {as_duration(left)} left"
                print(f"[{place}] {name.rpartition('-')[0]}: {_outcome(lines, plan.jobs[name])}", flush=True)
        tell("note", [f"shard {shard.folder.name}: {note}" for note in (*searches.notes, *searches.notes_on_kernels())])
    return failures


def _planned_install(plan: PlanRecord, library: str) -> Install:
    """A timing holds only for the build that gave it. Files are read again only if they look changed."""
    install = Install(install_of(library), Cache.for_commands())
    if not plan.is_for(install):
        raise RunError(
            f"{library} is not the build that this plan is for. Set TUNEMERGE_LIBRARY to that, or plan again."
        )
    return install


def _outcome(lines: Sequence[Line], job: Job) -> str:
    """A task's range, and the speed-ups that were measured on its sizes."""
    words = "" if not job.range or job.free_side is None else "{}={}..{}, ".format(SIDES[job.free_side], *job.range)
    speed_ups = [(line.efficiency or 1) / (line.efficiency_before or 1) for line in lines]
    if max(speed_ups, default=1) == 1:
        return f"{words}no faster kernel"
    return words + " to ".join(dict.fromkeys(f"{each:.2f}x" for each in (min(speed_ups), max(speed_ups))))
