"""`tunemerge select`."""

import csv
import os
import sys
from argparse import Namespace
from collections import Counter
from typing import Any

from tunemerge.cli.gpu import (
    defaults_for,
    gpu_request,
    notes_on_gemv,
    notes_on_gpu,
    notes_on_program,
    read_calls,
    stated_epilogue,
    stated_program,
)
from tunemerge.cli.messages import tell
from tunemerge.gemm.call import Call
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.workload import Epilogue, WorkloadCall
from tunemerge.library.nodes import ANY_SIZE
from tunemerge.library.reader import well_formed
from tunemerge.logic.text.read import load_header
from tunemerge.runtime.calls import call_for
from tunemerge.runtime.conditions import needs_atomics
from tunemerge.runtime.logged_calls import LibraryOnGpu, choices_for
from tunemerge.runtime.requests import Ambiguous, NotOffered, Request
from tunemerge.runtime.select import Choice, Selector, Untabled
from tunemerge.targets.base import NotCompilableError
from tunemerge.targets.rocblas_defaults import RocblasDefaults
from tunemerge.util.errors import InputError
from tunemerge.util.wording import as_cell, counted

_HOW_FOUND: dict[str | None, str] = {
    Kind.EQUALITY: "exact",
    Kind.EUCLIDEAN: "nearest usable",
    Kind.GRID_BASED: "grid",
    Kind.RANGE: "first covering",
}
_NOT_ASKED = "the call has another type, other transposes or another epilogue"
_Asked = dict[WorkloadCall, Call | str]  # or why there is no answer


def run(args: Namespace) -> None:
    workload = read_calls(args, args.sizes, keep_order=True)
    tell("note", workload.notes)
    selector, request, asked = (_ask_as_logic if args.problem else _ask_as_options)(args, list(workload.calls))
    answerable = [(logged, call) for logged, call in asked.items() if isinstance(call, Call)]
    if answerable:
        tell("note", notes_on_program(stated_program(args), {call.dialect for _, call in answerable}))
    tell("note", notes_on_gemv(answerable, request))
    choices = dict(zip((logged for logged, _ in answerable), choices_for(selector, answerable, request), strict=True))
    rows = {logged: _row(logged, choices.get(logged, Choice()), asks_as_logic=bool(args.problem)) for logged in asked}
    columns = ["m", "n", "batch", "k", "index", "name"]
    if args.explain:
        columns.append("how")
        for logged, call in asked.items():
            rows[logged].append(as_cell(call) if isinstance(call, str) else _explain(choices[logged]))
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(columns)
    table.writerows(map(rows.__getitem__, workload.in_order))
    given = args.problem or "the options give"
    for reason, count in Counter(call for call in asked.values() if isinstance(call, str)).items():
        why = f" of another type or other transposes than {given}" if reason == _NOT_ASKED else f": {reason}"
        tell("note", [f"no answer for {counted(count, 'call')}{why}"])
    unknown = Counter(choice.unknown for choice in choices.values() if choice.unknown)
    tell("note", (f"the choice for {counted(count, 'size')} is unknown: {reason}" for reason, count in unknown.items()))
    if args.problem and request.allows_atomics is None and request.rocblas == RocblasDefaults():
        count = sum(call.dialect == "tensile" and _needs_atomics(choices[logged]) for logged, call in answerable)
        if count:
            sizes = counted(count, "size")
            tell("note", [f"the kernel of {sizes} needs atomics, which some releases of rocBLAS forbid: give --rocm"])


def _needs_atomics(choice: Choice) -> bool:
    return bool(choice.library and choice.index is not None and needs_atomics(choice.library.record(choice.index)))


def _row(logged: WorkloadCall, choice: Choice, asks_as_logic: bool) -> list[object]:
    # The search of all solutions is hipBLASLt's own. Tensile's client, which logic is tuned with, then finds none.
    is_unknown = choice.unknown and not (asks_as_logic and choice.unknown == Untabled.ARBITRARY)
    return [*logged.size, *(["unknown", ""] if is_unknown else [choice.index, as_cell(choice.name)])]


def _ask_as_logic(args: Namespace, calls: list[WorkloadCall]) -> tuple[Selector, Request, _Asked]:
    """The library, and the call that the logic was tuned for. That has atomics, unless the release is known not to."""
    selector, call = _call_of_logic(args)
    rocblas = args.rocm or defaults_for(args.library)
    request = Request(call.architecture, allows_atomics=args.atomics, rocblas=rocblas, is_in_place=args.in_place)
    program = stated_program(args)._replace(rocblas=None if rocblas == RocblasDefaults() else rocblas)
    call = program.makes(call._replace(is_in_place=bool(args.in_place)))
    if args.bias_length:
        call = call._replace(bias_has_m_elements=args.bias_length == "m")
    return selector, request, {logged: call if logged.is_for(call) else _NOT_ASKED for logged in calls}


def _call_of_logic(args: Namespace) -> tuple[Selector, Call]:
    described = (args.architecture, args.types, args.transposes, args.compute_input, args.chip_id, args.pointer_batch)
    if any(described) or args.activation or stated_epilogue(args) != Epilogue():
        args.usage_error("--problem gives the architecture, types, transposes and epilogue; give either it or them")
    header = load_header(args.problem)
    selector = Selector.open(args.library, header.architecture)
    with well_formed(args.library):
        target = selector.target(header)
    try:
        return selector, call_for(header, target, args.cu_count, args.apu)
    except (NotCompilableError, LookupError, TypeError, ValueError):
        raise InputError(
            f"{args.problem}: its problem type is not one of {target.name}. Give the library's own logic."
        ) from None


def _ask_as_options(args: Namespace, calls: list[WorkloadCall]) -> tuple[Selector, Request, _Asked]:
    """The library, and the call that the options make of each logged one.

    Types and transposes pick among the calls that state theirs. Other options overrule what a call states.
    """
    request = gpu_request(args)
    installed = LibraryOnGpu.open(args.library, request)
    overruled: dict[str, Any] = {"library": None} if args.types else {}
    if args.activation or request.epilogue != Epilogue():
        overruled["epilogue"] = None
    if args.pointer_batch:
        overruled["is_strided"] = None
    if args.compute_input:
        overruled["compute_inputs"] = request.compute_inputs
    asked: _Asked = {}
    offers = []
    for kind in dict.fromkeys(logged.kind for logged in calls):
        if not _is_picked(kind, request):
            asked[kind] = _NOT_ASKED
            continue
        found = installed.look_up(kind._replace(**overruled))
        if not isinstance(found, NotOffered):
            offer, asked[kind] = found
            offers.append(offer)
            if (kind.types or request.types) != offer.types or not (kind.transposes or request.transposes):
                tell("note", [f"the call is {offer.type_label} {offer.transposes} on {request.architecture}"])
        elif kind.types and kind.transposes and not isinstance(found, Ambiguous):
            asked[kind] = f"the library {found}"
        else:
            raise InputError(f"{args.library}: {found}")
    tell("note", notes_on_gpu(installed, offers))
    return installed.selector, request, {logged: asked[logged.kind] for logged in calls}


def _is_picked(logged: WorkloadCall, request: Request) -> bool:
    if logged.types and request.types:
        own, asked = logged.types, request.types
        stated = own._replace(output=own.output or asked.output, compute=own.compute or asked.compute)
        if not stated.fits(asked):
            return False
    if logged.transposes and request.transposes:
        is_complex = bool(logged.types and logged.types.a.startswith("Complex"))
        spelt = {each if is_complex else each.replace("C", "T") for each in (logged.transposes, request.transposes)}
        return len(spelt) == 1
    return True


def _explain(choice: Choice) -> str:
    steps = [f"no usable row in the {kind} table" for kind in choice.passed]
    if choice.unknown:
        word = choice.unknown.name.lower() if isinstance(choice.unknown, Untabled) else "not known"
        steps.append(f"{word}: {choice.unknown}")
    elif choice.library and choice.row == ANY_SIZE:
        steps.append(f"a tuned range in {os.path.basename(choice.library.path)}")
    elif choice.library:
        how = _HOW_FOUND.get(choice.table, "only")
        part = os.path.basename(choice.library.path)
        steps.append(f"the {how} row {list(choice.row)} of the {choice.table} table in {part}")
    return "; then ".join(steps) or "no table serves this hardware and problem type"
