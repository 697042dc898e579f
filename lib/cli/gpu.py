"""What the commands that ask an installed library share: the GPU that the options describe."""

from argparse import Namespace
from collections.abc import Iterable, Iterator

from tunemerge.formats.calls import read_workload
from tunemerge.gemm.hardware import is_selected_by_chip
from tunemerge.runtime.coverage import Covered, Match, cover
from tunemerge.runtime.logged_calls import LibraryOnGpu
from tunemerge.runtime.requests import Request, ServedProblem
from tunemerge.runtime.select import architectures_at
from tunemerge.runtime.workspace import PYTORCH_WORKSPACE
from tunemerge.util.errors import InputError
from tunemerge.util.unused import Unused

_HANDED_TO_HIPBLASLT = ("gfx950", "gfx1200", "gfx1201")  # `isDefaultHipBLASLtArch` in rocBLAS's handle.hpp


def gpu_request(args: Namespace) -> Request:
    return Request(
        architecture=args.architecture or _only_architecture(args.library),
        types=args.types,
        transposes=args.transposes,
        cu_count=args.cu_count,
        is_apu=bool(args.apu),
        chip_id=args.chip_id,
        workspace=args.workspace,
        allows_atomics=args.atomics,
        rocblas=args.rocm,
    )


def _only_architecture(library: str) -> str:
    architectures = architectures_at(library)
    if len(architectures) != 1:
        choices = ", ".join(architectures) or "no architecture by name"
        raise InputError(f"{library}: has {choices}. Give the GPU's with --architecture.")
    return architectures[0]


def read_and_cover(args: Namespace, is_for_tuning: bool = False) -> tuple[LibraryOnGpu, list[Covered], list[str]]:
    """The library, what it makes of the workload, and notes on both. Tuning assumes PyTorch's workspace."""
    installed = LibraryOnGpu.open(args.library, gpu_request(args))
    workload = read_workload(*args.workloads)
    installed.require_defaults_for(workload.calls)
    if is_for_tuning and args.workspace is None and installed.dialect == "tensilelite":
        limited = LibraryOnGpu(installed.selector, installed.defaults._replace(workspace=PYTORCH_WORKSPACE))
        lines = cover(limited, workload)
        # A split that the runtime works out for each size needs an unknown workspace.
        if any(line.match == Match.UNKNOWN for line in lines):
            unlimited = {line.call: line for line in cover(installed, workload)}
            lines = [unlimited.get(line.call, line) if line.match == Match.UNKNOWN else line for line in lines]
    else:
        lines = cover(installed, workload)
    notes = [*workload.notes, *notes_on_gpu(installed, filter(None, (line.offer for line in lines)))]
    for option in ("types", "transposes"):
        if getattr(args, option):
            notes += Unused.STATED_BY_CALLS.notes(
                {f"--{option}": all(getattr(call, option) for call in workload.calls)}
            )
    return installed, lines, notes


def notes_on_gpu(installed: LibraryOnGpu, used: Iterable[ServedProblem]) -> Iterator[str]:
    """What else may decide the choice for calls of these offers."""
    request = installed.defaults
    own = [each for each in installed.offers if each.architecture == request.architecture]
    if not own:
        yield f"the library has only fallback logic for {request.architecture}"
    problems = {(offer.types, offer.transposes) for offer in used}
    counts = sorted({each.cu_count for each in own if each.cu_count and (each.types, each.transposes) in problems})
    if counts and request.cu_count is None:
        yield f"a GPU with {' or '.join(map(str, counts))} CUs has tables of its own; give --cu-count for those"
    if not is_selected_by_chip(request.architecture):
        yield from Unused.NO_CHIP_IDS.notes({"--chip-id": request.chip_id}, f"kernels for {request.architecture}")
    if installed.dialect == "tensile" and request.architecture in _HANDED_TO_HIPBLASLT:
        yield f"on {request.architecture}, rocBLAS may hand calls to hipBLASLt unless ROCBLAS_USE_HIPBLASLT is 0"
