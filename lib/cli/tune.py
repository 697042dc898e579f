"""`tunemerge tune`: `plan`, the shards on this machine's GPUs, and `apply`."""

import os
import shutil
import signal
import subprocess
import sys
from argparse import Namespace
from collections.abc import Sequence

from tunemerge.cli.apply import Summary, apply_results
from tunemerge.cli.arguments import parser
from tunemerge.cli.coverage import print_gain
from tunemerge.cli.gpu import gpu_request, read_calls
from tunemerge.cli.messages import tell
from tunemerge.cli.plan import cover_for_tuning, plan_for, print_plan, write_plan
from tunemerge.cli.search import bench_program
from tunemerge.formats.calls import Workload
from tunemerge.gemm.hardware import without_revision
from tunemerge.installed.install import Install
from tunemerge.installed.machine import machine_gpus
from tunemerge.planning.record import PlanRecord, results_in
from tunemerge.release.applied import AppliedFolder, install_of
from tunemerge.runtime.logged_calls import LibraryOnGpu
from tunemerge.runtime.requests import Request
from tunemerge.util.errors import InputError

PLAN = "plan"  # in the tuned folder


def run(args: Namespace) -> int:
    workload = read_calls(args, *args.workloads)
    gpu, plan_folder = gpu_request(args), os.path.join(args.output, PLAN)
    devices = args.devices or _devices_like(gpu)
    if args.dry_run:
        _tell_the_cost(args, workload, len(devices))
        return 0
    bench_program(LibraryOnGpu.open(args.library, gpu).dialect)  # a refusal comes before anything is written
    summary = _start_folder(args, gpu, plan_folder)
    # The folder is searched, so that a winner is compared with the kernel that the program would really get.
    args.library, args.fresh, args.ban = args.output, False, []
    installed, lines, notes = cover_for_tuning(args, workload)
    plan = plan_for(args, lines, len(devices), plan_folder)
    write_plan(plan, installed, args, plan_folder)
    print_plan(plan, plan_folder)
    tell("note", notes)
    has_failed = _search(args, plan_folder, devices[: len(plan.shards)])
    if results_in(plan_folder):
        summary = _apply(args, [plan_folder])
    print("", *summary.verdict, "", sep="\n")
    print_gain(args, workload)
    print("", *summary.use, sep="\n")
    return int(has_failed)


def _devices_like(gpu: Request) -> list[int]:
    """The visible GPUs of the planned kind, or the first where `rocminfo` does not tell."""
    gpus, architecture = machine_gpus(), without_revision(gpu.architecture)
    alike = [at for at, each in enumerate(gpus) if each.architecture == architecture]
    return [at for at in alike if gpus[at].cu_count == gpu.cu_count] or alike or [0]


def _tell_the_cost(args: Namespace, workload: Workload, shard_count: int) -> None:
    tuned = AppliedFolder.load(args.output)
    is_added_to = tuned is not None and not args.fresh and not tuned.staleness(args.output)
    args.library = args.output if is_added_to else install_of(args.library) if args.fresh else args.library
    _, lines, notes = cover_for_tuning(args, workload)
    results = os.path.join(args.output, PLAN) if is_added_to else os.devnull
    print_plan(plan_for(args, lines, shard_count, results), results)
    tell("note", notes)


def _start_folder(args: Namespace, gpu: Request, plan_folder: str) -> Summary:
    """Makes OUTPUT a current tuned folder, whose plan is none or for this build and GPU."""
    earlier = PlanRecord.load(plan_folder)
    if os.path.exists(plan_folder) and not (earlier or args.overwrite) and os.listdir(plan_folder):
        raise InputError(f"{plan_folder}: is no plan that `tune` wrote. Move it away, or choose another OUTPUT.")
    is_outdated = earlier is not None and not earlier.is_for(Install(install_of(args.library)), gpu)
    summary = _apply(args, [plan_folder] if is_outdated and not args.fresh and results_in(plan_folder) else [])
    if earlier and (is_outdated or args.fresh):
        shutil.rmtree(plan_folder)
    return summary


def _apply(args: Namespace, results: list[str]) -> Summary:
    own = parser().parse_args(["apply", "LIBRARY", "RESULTS", "OUTPUT"])
    for name in ("library", "output", "fresh", "copy", "ban", "overwrite", "rocm", "atomics"):
        setattr(own, name, getattr(args, name))
    own.results, own.min_gain = results, args.min_gain if results else 0
    own.architecture = [args.architecture] if args.architecture and (args.copy or args.ban) else None
    own.may_start_empty = True
    return apply_results(own)


def _search(args: Namespace, plan_folder: str, devices: Sequence[int]) -> bool:
    """Runs a shard on each device, and returns whether any failed."""
    options = [f"--{name}={seconds:f}s" for name in ("budget", "timeout") if (seconds := getattr(args, name))]
    command = [sys.executable, "-m", "tunemerge", "search"]
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    variables = {name: value for name, value in os.environ.items() if name != "TUNEMERGE_LIBRARY"}
    shards = [
        subprocess.Popen([*command, os.path.abspath(f"{plan_folder}/{number}"), str(device), *options], env=variables)
        for number, device in enumerate(devices)
    ]
    try:
        statuses = [shard.wait() for shard in shards]
        return any(statuses)
    finally:
        for shard in shards:
            shard.terminate()
            shard.wait()
