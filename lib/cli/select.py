"""`tunemerge select`."""

import csv
import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence

from tunemerge.cli.messages import tell
from tunemerge.formats.size_lists import read_calls
from tunemerge.gemm.call import Call
from tunemerge.gemm.hardware import is_selected_by_chip
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.workload import Epilogue
from tunemerge.library.reader import well_formed
from tunemerge.logic.text.read import load
from tunemerge.selection.calls import call_for
from tunemerge.selection.offers import Offer, offers_in
from tunemerge.selection.requests import NotOffered, Request, call_from, offer_for
from tunemerge.selection.select import Choice, Selector, architectures_at
from tunemerge.targets.base import NotCompilableError
from tunemerge.util.errors import InputError
from tunemerge.util.wording import as_cell, counted

_HANDED_TO_HIPBLASLT = ("gfx950", "gfx1200", "gfx1201")  # `isDefaultHipBLASLtArch` in rocBLAS's handle.hpp
_HOW_FOUND: dict[str | None, str] = {
    Kind.EQUALITY: "exact",
    Kind.EUCLIDEAN: "nearest usable",
    Kind.GRID_BASED: "grid",
    Kind.RANGE: "first covering",
}


def run(args: Namespace) -> None:
    workload = read_calls(args.sizes)
    selector, call = _call_of_logic(args) if args.problem else _call_of_options(args)
    call = call._replace(allows_atomics=not args.no_atomics)
    if args.workspace is not None:
        call = call._replace(workspace=args.workspace)
    if args.bias_length:
        call = call._replace(bias_has_m_elements=args.bias_length == "m")
    if args.no_atomics and call.dialect == "tensilelite":
        tell("note", ["hipBLASLt has no mode without atomics, so only TensileLite's own client chooses like this"])
    sizes = [each.size for each in workload if each.is_for(call)]
    if others := len(workload) - len(sizes):
        asked = args.problem or "the options give"
        tell("note", [f"no answer for {counted(others, 'call')} of another type or other transposes than {asked}"])
    with well_formed(args.library):
        choices = selector.select(call, sizes)
    table = csv.writer(sys.stdout, lineterminator="\n")
    columns = ["m", "n", "batch", "k", "index", "name"]
    table.writerow([*columns, "how"] if args.explain else columns)
    answers = dict(zip(sizes, choices, strict=True))
    for each in workload:
        choice = answers[each.size] if each.is_for(call) else Choice()
        how = _explain(choice) if each.is_for(call) else "the call has another type or other transposes"
        cells = ["unknown", ""] if choice.unknown else [choice.index, as_cell(choice.name)]
        table.writerow([*each.size, *cells, how] if args.explain else [*each.size, *cells])
    unknown = Counter(choice.unknown for choice in choices if choice.unknown)
    tell("note", (f"the choice for {counted(count, 'size')} is unknown: {reason}" for reason, count in unknown.items()))


def _call_of_logic(args: Namespace) -> tuple[Selector, Call]:
    described = (args.architecture, args.types, args.transposes, args.compute_input, args.chip_id, args.pointer_batch)
    if any(described) or args.activation or _epilogue(args) != Epilogue():
        args.usage_error("--problem gives the architecture, types, transposes and epilogue; give either it or them")
    header = load(args.problem).header
    selector = Selector.open(args.library, header.architecture)
    with well_formed(args.library):
        target = selector.target(header)
    try:
        return selector, call_for(header, target, args.cu_count, args.apu)
    except (NotCompilableError, LookupError, TypeError, ValueError):
        raise InputError(
            f"{args.problem}: its problem type is not one of {target.name}. Give the library's own logic."
        ) from None


def _call_of_options(args: Namespace) -> tuple[Selector, Call]:
    request = Request(
        architecture=args.architecture or _only_architecture(args.library),
        types=args.types,
        transposes=args.transposes,
        compute_inputs=(args.compute_input, args.compute_input) if args.compute_input else None,
        epilogue=_epilogue(args),
        is_strided=not args.pointer_batch,
        cu_count=args.cu_count,
        is_apu=bool(args.apu),
        chip_id=args.chip_id,
    )
    selector = Selector.open(args.library, request.architecture)
    with well_formed(args.library):
        offers = offers_in(selector.root)
        try:
            offer = offer_for(request, offers)
        except NotOffered as error:
            raise InputError(f"{args.library}: {error}") from None
        tell("note", _notes(request, offer, offers))
        return selector, call_from(request, offer)


def _only_architecture(library: str) -> str:
    architectures = architectures_at(library)
    if len(architectures) != 1:
        choices = ", ".join(architectures) or "no architecture by name"
        raise InputError(f"{library}: has {choices}. Give the GPU's with --architecture.")
    return architectures[0]


def _epilogue(args: Namespace) -> Epilogue:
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


def _notes(request: Request, offer: Offer, offers: Sequence[Offer]) -> Iterator[str]:
    """What was filled in, and what else may decide the choice."""
    if request.types != offer.types or not request.transposes:
        yield f"the call is {offer.type_label} {offer.transposes} on {request.architecture}"
    own = [each for each in offers if each.architecture == request.architecture]
    if not own:
        yield f"the library has only fallback logic for {request.architecture}"
    alike = [each for each in own if (each.types, each.transposes) == (offer.types, offer.transposes)]
    counts = sorted({each.cu_count for each in alike if each.cu_count})
    if counts and request.cu_count is None:
        yield f"a GPU with {' or '.join(map(str, counts))} CUs has tables of its own; give --cu-count for those"
    if request.chip_id and not is_selected_by_chip(request.architecture):
        yield f"--chip-id has no effect on {request.architecture}"
    if offer.dialect == "tensile" and request.architecture in _HANDED_TO_HIPBLASLT:
        yield f"on {request.architecture}, rocBLAS may hand calls to hipBLASLt unless ROCBLAS_USE_HIPBLASLT is 0"


def _explain(choice: Choice) -> str:
    steps = [f"no usable row in the {kind} table" for kind in choice.passed]
    if choice.unknown:
        steps.append(f"not known: {choice.unknown}")
    elif choice.library:
        how = _HOW_FOUND.get(choice.table, "only")
        part = os.path.basename(choice.library.path)
        steps.append(f"the {how} row {list(choice.row)} of the {choice.table} table in {part}")
    return "; then ".join(steps) or "no table serves this hardware and problem type"
