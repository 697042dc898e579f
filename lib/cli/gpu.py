"""What the commands that ask an installed library share: the GPU and the call that the options describe."""

import os
from argparse import Namespace
from collections.abc import Collection, Iterable, Iterator, Sequence

from tunemerge.cli.defaults import library_for_calls, take_this_machines_gpu
from tunemerge.formats.calls import Workload, read_workload
from tunemerge.gemm.call import Call
from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.hardware import is_selected_by_chip
from tunemerge.gemm.workload import Epilogue, WorkloadCall
from tunemerge.release.applied import AppliedFolder
from tunemerge.runtime.coverage import Covered, Match, cover
from tunemerge.runtime.logged_calls import LibraryOnGpu, may_go_to_gemv
from tunemerge.runtime.requests import Program, Request, ServedProblem
from tunemerge.runtime.select import architectures_at
from tunemerge.runtime.workspace import PYTORCH_WORKSPACE
from tunemerge.targets.rocblas_defaults import RocblasDefaults, defaults_of_install
from tunemerge.util.errors import InputError
from tunemerge.util.unused import Unused
from tunemerge.util.wording import counted

_HANDED_TO_HIPBLASLT = ("gfx950", "gfx1200", "gfx1201")  # `isDefaultHipBLASLtArch` in rocBLAS's handle.hpp
# The routes that the runtime takes first under a value of TENSILE_SOLUTION_SELECTION_METHOD.
_SELECTION_METHODS = {"ExperimentalGrid": "1", "ExperimentalDTree": "2", "ExperimentalStreamK": "2"}


def stated_program(args: Namespace) -> Program:
    """What the options of `add_program` say."""
    return Program(args.workspace, args.atomics, args.rocm)


def defaults_for(library: str) -> RocblasDefaults:
    """The defaults of the rocBLAS that a library belongs to. A tuned copy has no links, but names its install."""
    if (found := defaults_of_install(library)) != RocblasDefaults():
        return found
    tuned = AppliedFolder.load(library)
    return defaults_of_install(tuned.library) if tuned else found


def gpu_request(args: Namespace) -> Request:
    """What the options of `add_call` say, and this machine where they are silent."""
    take_this_machines_gpu(args)
    return Request(
        architecture=args.architecture or _only_architecture(args.library),
        types=args.types,
        transposes=args.transposes,
        cu_count=args.cu_count,
        is_apu=bool(args.apu),
        chip_id=args.chip_id,
        workspace=args.workspace,
        allows_atomics=args.atomics,
        rocblas=args.rocm or defaults_for(args.library),
        compute_inputs=(args.compute_input, args.compute_input) if args.compute_input else None,
        epilogue=stated_epilogue(args),
        is_strided=not args.pointer_batch,
        is_in_place=args.in_place,
        bias_has_m_elements=args.bias_length == "m",
    )


def stated_epilogue(args: Namespace) -> Epilogue:
    has_bias = args.bias or args.bias_gradient
    activation = {"none": None, "swish": "silu"}.get(args.activation, args.activation)
    return Epilogue(
        bias=args.bias_type or ("Float" if has_bias else None),
        bias_gradient=args.bias_gradient,
        activation=activation.capitalize() if activation else None,
        aux=args.aux,
        scale_ab=(args.scale_ab or "").capitalize(),
        scale_cd=args.scale_cd,
        scale_alpha_vector=args.scale_alpha_vector,
        amax=args.amax,
    )


def _only_architecture(library: str) -> str:
    architectures = architectures_at(library)
    if len(architectures) != 1:
        choices = ", ".join(architectures) or "no architecture by name"
        raise InputError(f"{library}: has {choices}. Give the GPU's with --architecture.")
    return architectures[0]


def read_calls(args: Namespace, *paths: str, keep_order: bool = False) -> Workload:
    """Reads a workload, and settles in `args` which library it is for."""
    workload = read_workload(*paths, keep_order=keep_order, leading_number=args.leading_number)
    args.library = library_for_calls(args.library, workload.calls)
    return workload


def cover_calls(
    args: Namespace, workload: Workload, is_for_tuning: bool = False
) -> tuple[LibraryOnGpu, list[Covered], list[str]]:
    """The library, what it makes of the workload, and notes on both. Tuning assumes PyTorch's workspace."""
    installed = LibraryOnGpu.open(args.library, gpu_request(args))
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
    notes += notes_on_program(stated_program(args), [installed.dialect])
    notes += notes_on_gemv([(line.call, line.runtime_call) for line in lines if line.runtime_call], installed.defaults)
    return installed, lines, [*notes, *_unused_options(args, workload.calls)]


def _unused_options(args: Namespace, calls: Collection[WorkloadCall]) -> Iterator[str]:
    """Notes on the options that are only for calls which leave something open."""
    options = [
        ("--types", args.types, "types"),
        ("--transposes", args.transposes, "transposes"),
        ("--compute-input", args.compute_input, "types"),
        ("--pointer-batch", args.pointer_batch, "is_strided"),
        ("the epilogue of the options", args.activation or stated_epilogue(args) != Epilogue(), "epilogue"),
    ]
    for name, is_given, field in options:
        is_stated_by_all = is_given and all(getattr(call, field) is not None for call in calls)
        yield from Unused.STATED_BY_CALLS.notes({name: is_stated_by_all})


def notes_on_program(stated: Program, dialects: Collection[Dialect]) -> Iterator[str]:
    if "tensile" not in dialects:
        yield from Unused.NOT_ROCBLAS.notes({"--rocm": stated.rocblas})
        if stated.allows_atomics is not None:
            yield "hipBLASLt has no mode without atomics; only TensileLite's own client heeds --no-atomics"


def notes_on_gemv(asked: Sequence[tuple[WorkloadCall, Call]], stated: Request) -> Iterator[str]:
    """A note on the calls of a list that were taken to have C apart from D, where that decides."""
    if stated.is_in_place is None and stated.rocblas and stated.rocblas.has_gemv_path:
        count = sum(not logged.library and may_go_to_gemv(logged, call, stated) for logged, call in asked)
        if count:
            yield f"with --in-place, as PyTorch calls it, rocBLAS gives {counted(count, 'size')} to its gemv kernels"


def notes_on_variables(offers: Iterable[ServedProblem]) -> Iterator[str]:
    """The variables under which the runtime would pass over the tables of these offers, and so over any tuning."""
    variable, routes = "TENSILE_SOLUTION_SELECTION_METHOD", {tag for offer in offers for tag in offer.conditions}
    for route, value in _SELECTION_METHODS.items():
        is_set = os.environ.get(variable, "").strip() == value
        # Stream-K is a documented choice, so it may well be set only where the program runs.
        if route in routes and (is_set or route == "ExperimentalStreamK"):
            yield (
                f"under {variable}={value}{', which is set here' * is_set}, the runtime asks its {route} logic first "
                "and bypasses the tuning. Leave it unset where the program runs."
            )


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
    usable = (each for each in own if each.cu_count in (None, request.cu_count))
    yield from notes_on_variables(each for each in usable if (each.types, each.transposes) in problems)
    if not is_selected_by_chip(request.architecture):
        yield from Unused.NO_CHIP_IDS.notes({"--chip-id": request.chip_id}, f"kernels for {request.architecture}")
    if installed.dialect == "tensile" and request.architecture in _HANDED_TO_HIPBLASLT:
        yield f"on {request.architecture}, rocBLAS may hand calls to hipBLASLt unless ROCBLAS_USE_HIPBLASLT is 0"
