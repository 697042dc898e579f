"""What a user need not state: which library of a ROCm root or a Python environment is meant, and which GPU."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Mapping

from tunemerge.cli.messages import tell
from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.workload import LIBRARY_NAMES, WorkloadCall
from tunemerge.installed.locate import libraries_in
from tunemerge.installed.machine import machine_gpus
from tunemerge.runtime.select import architectures_at
from tunemerge.util.errors import InputError

Libraries = Mapping[Dialect, str]


def library_meant(place: str, evidence: Callable[[Libraries], Counter[Dialect]]) -> str:
    """A library's folder. `evidence` says how much of the command's input is for each library that is there."""
    found = libraries_in(place)
    if not found:
        return place
    weights = +evidence({dialect: folders[0] for dialect, folders in found.items()})
    # PyTorch's linear layers call hipBLASLt, and its files name no library.
    dialect: Dialect = max(found, key=lambda each: (weights[each], each == "tensilelite"))
    folder, *others = found[dialect]
    if others:
        raise InputError(f"{place}: has {LIBRARY_NAMES[dialect]} in {' and '.join(found[dialect])}. Give one of those.")
    notes = [f"Took {LIBRARY_NAMES[dialect]}'s library, {folder}."]
    for other in found.keys() - {dialect}:
        if weights[other] or not weights:
            why = "Some of the input is for" if weights else "The input does not say which is meant. There is also"
            notes.append(f"{why} {LIBRARY_NAMES[other]}: for that, give {found[other][0]}.")
    tell("note", [" ".join(notes)])
    return folder


def library_for_calls(place: str, calls: Counter[WorkloadCall]) -> str:
    """The library that most of a workload's operations went to."""

    def evidence(_: Libraries) -> Counter[Dialect]:
        operations: Counter[Dialect] = Counter()
        for logged, count in calls.items():
            if logged.library:
                operations[logged.library] += count * max(logged.flops, 1)
        return operations

    return library_meant(place, evidence)


def take_this_machines_gpu(args: Namespace) -> None:
    """Fills in the GPU's options, unless they are given or name another architecture."""
    if args.architecture and args.cu_count:
        return
    gpus = dict.fromkeys(gpu for gpu in machine_gpus() if args.cu_count in (None, gpu.cu_count, 2 * gpu.cu_count))
    wanted = [args.architecture] if args.architecture else architectures_at(args.library) if gpus else []
    fitting = [gpu for gpu in gpus if gpu.architecture in wanted]
    if len(fitting) > 1:
        kinds = " and ".join(map(str, fitting))
        raise InputError(f"This machine has a {kinds}. Give --architecture and --cu-count, or set HIP_VISIBLE_DEVICES.")
    for gpu in fitting:
        args.architecture, args.cu_count = gpu.architecture, args.cu_count or gpu.cu_count
        args.apu, args.chip_id = args.apu or gpu.is_apu, args.chip_id or gpu.chip_id
        tell("note", [f"Took this machine's GPU, a {gpu}. For another, give --architecture and --cu-count."])
