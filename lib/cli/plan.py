"""`tunemerge plan`."""

import os
import shlex
from argparse import Namespace
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from tunemerge.cli.gpu import cover_calls, read_calls
from tunemerge.cli.messages import scan_logic, tell
from tunemerge.cli.staging import Output
from tunemerge.cli.tables import print_table
from tunemerge.compiler.installed_target import required_target
from tunemerge.compiler.outputs import choose_files
from tunemerge.formats.calls import Workload
from tunemerge.gemm.workload import LIBRARY_NAMES
from tunemerge.installed.editing import require_kernels
from tunemerge.installed.install import Install
from tunemerge.library.symbols import has_code_objects
from tunemerge.planning.configs import TensileConfig, configs_for
from tunemerge.planning.folder import Plan, plan_files
from tunemerge.planning.record import FORMAT, LEFT_OUT, RECORD, TASKS, Job, PlanRecord, results_in, timings_in
from tunemerge.planning.scripts import ARRAY_SCRIPT, SHARD_SCRIPT
from tunemerge.planning.tasks import Omission, Task, choose_tasks, in_shards
from tunemerge.planning.untuned import RESULTS_OF_DEVICE_0, UntunedFile, tuning_command
from tunemerge.release.applied import AppliedFolder, install_of
from tunemerge.report.coverage import remarks
from tunemerge.runtime.coverage import Covered
from tunemerge.runtime.logged_calls import LibraryOnGpu
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.tuned.placing import Placer
from tunemerge.util import files
from tunemerge.util.cache import Cache
from tunemerge.util.digests import File
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.unused import Unused
from tunemerge.util.wording import as_duration, counted, listed

_NEIGHBOURS = 8
_NAMED = 3


def run(args: Namespace) -> None:
    workload = read_calls(args, *args.workloads)
    for given in filter(None, (args.library, install_of(args.library), args.logic)):
        if files.is_inside(args.output, given):
            raise InputError(f"{args.output}: lies in {given}, which this command reads. Choose another OUTPUT.")
    installed, lines, notes = cover_for_tuning(args, workload)
    plan = plan_for(args, lines, args.shards, args.output)
    if 0 < len(plan.shards) < args.shards:
        notes.append(f"with {counted(len(plan.tasks), 'task')}, there are fewer shards than {args.shards}")
    if args.logic:
        required_target(install_of(args.library))  # or `apply` could not take the runs' logic
        plan = plan._replace(configs=_configs(args, installed, plan.shards, notes))
    else:
        notes += Unused.NEEDS_OTHER.notes(
            {"--neighbours": args.neighbours, "--custom-kernels": args.custom_kernels}, "--logic"
        )
    write_plan(plan, installed, args, args.output)
    print_plan(plan, args.output)
    _print_next_steps(plan, installed, args)
    tell("note", [*notes, *_notes_on_results(plan.tasks, Path(args.output))])


def cover_for_tuning(args: Namespace, workload: Workload) -> tuple[LibraryOnGpu, list[Covered], list[str]]:
    """Does as `cover_calls`, and refuses a library that `apply` would refuse after all the searches."""
    install = install_of(args.library)
    if (tuned := AppliedFolder.load(args.library)) and (stale := tuned.staleness(args.library)):
        raise InputError(*stale)
    placer = Placer(Install(install))
    placer.require_tunable()
    installed, lines, notes = cover_calls(args, workload, is_for_tuning=True)
    if has_code_objects(install):
        calls = {id(line.runtime_call): (line.runtime_call, line.call.size) for line in lines if line.runtime_call}
        for name in {
            place.file_name for call, size in calls.values() for place in placer.indices.places_for(call, size)
        }:
            require_kernels(placer.indices.library(name), placer.install)
    # A log from before the tuning rightly names other kernels for the tuned calls.
    doubtful = [line for line in lines if not (tuned and line.match.is_tuned)]
    return installed, lines, [*notes, *remarks(doubtful)]


def plan_for(args: Namespace, lines: Sequence[Covered], shard_count: int, folder: str) -> Plan:
    tasks, left_out = choose_tasks(
        lines, args.share, args.workspace, includes_tuned=args.include_tuned, is_exhaustive=args.exhaustive
    )
    return Plan(in_shards(tasks, shard_count, results_in(folder)), left_out, [])


def _configs(
    args: Namespace, installed: LibraryOnGpu, shards: list[list[Task]], notes: list[str]
) -> list[TensileConfig]:
    faults, architecture, dialect = Faults(), installed.defaults.architecture, installed.dialect
    found_files = scan_logic(args.logic, faults)
    tree = [file for file in found_files if (file.header.architecture, file.header.dialect) == (architecture, dialect)]
    faults.raise_any()
    if not tree:
        raise InputError(
            f"{args.logic}: has no {LIBRARY_NAMES[dialect]} logic for {architecture}. "
            "Give the tree that LIBRARY was built from."
        )
    target = installed.selector.target(tree[0].header)
    tree, _ = choose_files(tree, target, "lazy", [architecture])
    custom_kernels = CustomKernels.find(args.custom_kernels, args.logic)
    found = configs_for(shards, tree, target, custom_kernels, args.neighbours or _NEIGHBOURS)
    if found.without_config:
        notes.append(
            f"{args.logic} has no {architecture} kernel for {_named(found.without_config)}, so no config has them"
        )
    if found.without_present_kernel:
        notes.append(
            f"the present kernel of {_named(found.without_present_kernel)} is not known, or not in {args.logic}, "
            "so their configs do not time it"
        )
    return found.configs


def _named(tasks: Sequence[Task]) -> str:
    return f"{counted(len(tasks), 'task')} ({listed([task.name for task in tasks], _NAMED)})"


def write_plan(plan: Plan, installed: LibraryOnGpu, args: Namespace, folder: str) -> None:
    """Writes the plan. None of its files has the name of a result, so no result is ever replaced or removed."""
    with Output(folder) as output:
        _write(plan, installed, output, args)


def _write(plan: Plan, installed: LibraryOnGpu, output: Output, args: Namespace) -> None:
    gpu, cache = installed.defaults, Cache.for_commands()
    library = Install(install_of(args.library), cache)
    record = PlanRecord(
        format=FORMAT,
        library=os.path.abspath(args.library),
        build=library.build(gpu.architecture),
        architecture=gpu.architecture,
        cu_count=gpu.cu_count,
        is_apu=gpu.is_apu,
        chip_id=gpu.chip_id,
        workspace=args.workspace,
        files={},
        searches=[[task.result_name for task in tasks] for tasks in plan.shards],
        configs=[[config.result_name for config in plan.configs_of(number)] for number in range(len(plan.shards))],
        jobs={task.result_name: Job.of(task) for task in plan.tasks},
        config_files={config.result_name: config.name for config in plan.configs},
    )
    earlier = PlanRecord.load(output.path)
    results = results_in(output.path)
    is_outdated = earlier and not any(earlier.is_for(each, gpu) for each in (library, Install(args.library, cache)))
    if is_outdated and results:
        raise InputError(
            f"{output.path}: has results for another library or GPU, which must not mix with new ones. "
            "Nothing was written. Choose another OUTPUT."
        )
    draft = output.draft()
    for name, text in plan_files(plan, os.path.abspath(output.path), results):
        draft.write(name, os.fsencode(text))
        record.files[name] = files.file_digest(draft.location(name))
        if name.endswith(".sh"):
            draft.location(name).chmod(draft.folder.stat().st_mode & 0o777)  # a new folder shows the umask
    draft.write(RECORD, record.encode())
    stale = list(_stale_files(earlier, record.files, output.path, args.overwrite)) if earlier else []
    stale += timings_in(output.path) if is_outdated else []
    ours = {**earlier.files, RECORD: files.file_digest(output.path / RECORD)} if earlier else {}  # also in a copy
    written = [File(name, os.path.join(output.path, name), digest, 0) for name, digest in ours.items()]
    output.commit(written, overwrite=args.overwrite, remove=stale)


def _stale_files(earlier: PlanRecord, kept: Collection[str], folder: Path, overwrite: bool) -> Iterator[Path]:
    """The scripts and configs that only the earlier plan has."""
    for name, digest in earlier.files.items():
        path = folder / name
        if name not in kept and path.is_file() and files.is_inside(path, folder):
            if not overwrite and files.file_digest(path) != digest:
                raise InputError(
                    f"{path}: was edited, and is no part of the new plan. Nothing was written. "
                    "Move it away, or give --overwrite to remove it."
                )
            yield path


def _notes_on_results(tasks: Sequence[Task], folder: Path) -> Iterator[str]:
    if results := results_in(folder):
        done = sum(task.result_name in results for task in tasks)
        yield f"{folder} keeps its {counted(len(results), 'result')}; the scripts pass over {counted(done, 'task')}"


def print_plan(plan: Plan, folder: str) -> None:
    groups: dict[str, list[Covered]] = {"planned": [line for task in plan.tasks for line in task.lines]}
    for omission in Omission:
        if own := [each.line for each in plan.left_out if each.omission == omission]:
            groups[omission] = own
    whole = sum(line.seconds for own in groups.values() for line in own) or 1
    rows = [
        (
            label,
            f"{len(own):,}",
            f"{sum(each.calls for each in own):,}",
            f"{sum(each.seconds for each in own) / whole:.1%}",
        )
        for label, own in groups.items()
    ]
    print_table(("", "distinct", "calls", "time"), rows, right=("distinct", "calls", "time"))
    done = results_in(folder)
    costs = [sum(task.cost for task in tasks if task.result_name not in done) for tasks in plan.shards]
    if any(costs):
        each = f", or {as_duration(max(costs))} on each of {len(costs)} GPUs" * (len(costs) > 1)
        ranges = sum(bool(task.span) for task in plan.tasks)
        sizes = f"{counted(len(plan.tasks), 'size')} to search, and {counted(ranges, 'range')} around them"
        print(f"\n{sizes}. Estimated GPU time: {as_duration(sum(costs))}{each}.", flush=True)


def _print_next_steps(plan: Plan, installed: LibraryOnGpu, args: Namespace) -> None:
    def path(*names: str) -> str:
        return shlex.quote(os.path.join(args.output, *names))

    if not plan.shards:
        print(f"\nThere is nothing to tune. {path(LEFT_OUT)} says why.")
        return
    gpu = installed.defaults
    apply = [
        "tunemerge",
        "apply",
        args.library,
        args.output,
        args.library if AppliedFolder.load(args.library) else "tuned",
    ]
    apply += ["--architecture", gpu.architecture]
    apply += ["--cu-count", str(gpu.cu_count)] if gpu.cu_count else []
    apply += [] if args.atomics is None else ["--atomics" if args.atomics else "--no-atomics"]
    apply += ["--rocm", args.rocm.example_release] if args.rocm else []
    configs = f", with {counted(len(plan.configs), 'Tensile config')}" if args.logic else ""
    print(
        f"{counted(len(plan.tasks), 'task')} in {counted(len(plan.shards), 'shard')}{configs}: "
        f"see {path(TASKS)}, and {path(LEFT_OUT)} for the rest.",
        f"Run each shard on a GPU, as in: {path('0', SHARD_SCRIPT)} DEVICE",
        f"Or all of them with Slurm: sbatch {path(ARRAY_SCRIPT)}",
        f"Then: {shlex.join(apply)}",
        *_steps_for_wheels(plan, installed, apply, args.output),
        sep="\n",
        flush=True,
    )


def _steps_for_wheels(plan: Plan, installed: LibraryOnGpu, apply: list[str], folder: str) -> Iterator[str]:
    untuned = UntunedFile.of(plan.tasks)
    if not untuned.tasks:
        yield f"\nTunableOp cannot stand in for the bench program, since {' and '.join(untuned.left_out)}."
        return
    apply = [*apply[:3], os.path.join(folder, RESULTS_OF_DEVICE_0), *apply[4:], *untuned.spread_options]
    yield "\nPyTorch's wheels have no bench program. There, run these instead, with the Python that has this library:"
    yield f"  {tuning_command(folder, installed.dialect)}"
    yield f"  {shlex.join(apply)}"
    for why, tasks in untuned.left_out.items():
        yield f"That leaves out {_named(tasks)}, since {why}."
