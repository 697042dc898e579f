"""What an installed library makes of the calls of a workload."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from tunemerge.gemm.call import Call
from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.size import MAX_NUMBER, Size
from tunemerge.gemm.workload import LIBRARY_NAMES, Epilogue, Operands, WorkloadCall
from tunemerge.library.reader import well_formed
from tunemerge.runtime.gemv import suits_gemv
from tunemerge.runtime.requests import (
    Ambiguous,
    NotOffered,
    Request,
    ServedProblem,
    call_from,
    problem_for,
    problems_in,
)
from tunemerge.runtime.select import Choice, Selector, Untabled
from tunemerge.targets.rocblas_defaults import defaults_of_install
from tunemerge.util.errors import InputError

_GEMV_IF_IN_PLACE = (
    "rocBLAS gives the call to its gemv kernels if C and D are one matrix, which its log does not show: "
    "give --in-place, as is right for PyTorch, or --no-in-place"
)
_GEMV_IN_SOME_RELEASES = "some releases of rocBLAS may give the call to their gemv kernels: give --rocm"


class OtherLibrary(NotOffered):
    """A call to rocBLAS that is put to hipBLASLt's library, or the reverse."""


class LibraryOnGpu:
    """A library on one GPU. `defaults` names the GPU, and gives what a call leaves open."""

    def __init__(self, selector: Selector, defaults: Request) -> None:
        self.offers = problems_in(selector.root)
        self.dialect: Dialect = self.offers[0].dialect
        if self.dialect == "tensile" and defaults.rocblas is None:
            defaults = defaults._replace(rocblas=defaults_of_install(selector.root.path))
        self.selector, self.defaults = selector, defaults
        self._resolved: dict[WorkloadCall, tuple[ServedProblem, Call] | NotOffered] = {}

    @classmethod
    def open(cls, location: str | Path, defaults: Request) -> "LibraryOnGpu":
        with well_formed(str(location)):
            return cls(Selector.open(location, defaults.architecture), defaults)

    def completed(self, logged: WorkloadCall) -> WorkloadCall:
        """The call, with the features that it leaves open and that the defaults switch on."""
        defaults = self.defaults
        if logged.epilogue is None and defaults.epilogue != Epilogue():
            logged = logged._replace(epilogue=defaults.epilogue)
        if logged.is_strided is None and not defaults.is_strided:
            logged = logged._replace(is_strided=False)
        if defaults.compute_inputs and not logged.types:
            logged = logged._replace(compute_inputs=defaults.compute_inputs)
        return logged

    def _request_for(self, logged: WorkloadCall) -> Request:
        defaults = self.defaults
        return defaults._replace(
            types=logged.types or defaults.types,
            transposes=logged.transposes or defaults.transposes,
            compute_inputs=logged.compute_inputs if logged.types else defaults.compute_inputs,
            epilogue=defaults.epilogue if logged.epilogue is None else logged.epilogue,
            is_strided=defaults.is_strided if logged.is_strided is None else logged.is_strided,
            allows_atomics=_atomics_of(logged, defaults.allows_atomics),
        )

    def resolve(self, logged: WorkloadCall) -> tuple[ServedProblem, Call]:
        """A logged call's problem and `Call`. Raises `NotOffered`, whose message goes after the library's name."""
        found = self.look_up(logged)
        if isinstance(found, NotOffered):
            raise type(found)(*found.args)
        return found

    def look_up(self, logged: WorkloadCall) -> tuple[ServedProblem, Call] | NotOffered:
        """Does as `resolve`, but returns what that raises."""
        kind = logged.kind
        if kind not in self._resolved:
            try:
                self._resolved[kind] = self._resolve(kind)
            except NotOffered as error:
                self._resolved[kind] = error
        return self._resolved[kind]

    def require_defaults_for(self, calls: Iterable[WorkloadCall]) -> None:
        """Refuses a list of bare sizes where the library has several problems that they could be of."""
        bare = next((logged for logged in calls if not (logged.types and logged.transposes)), None)
        if bare and isinstance(found := self.look_up(bare), Ambiguous):
            raise InputError(f"{self.selector.root.path}: {found} Use --types, --transposes and --cu-count.")

    def _resolve(self, logged: WorkloadCall) -> tuple[ServedProblem, Call]:
        request = self._request_for(logged)
        called = logged.library or ("tensilelite" if logged.epilogue not in (None, Epilogue()) else self.dialect)
        if called != self.dialect:
            own, other = LIBRARY_NAMES[self.dialect], LIBRARY_NAMES[called]
            raise OtherLibrary(f"is a {own} library, and the call is to {other}. Give {other}'s library.")
        offer = problem_for(request, self.offers)
        return offer, _with_switches(call_from(request, offer), logged)


def choices_for(selector: Selector, asked: Sequence[tuple[WorkloadCall, Call]], stated: Request) -> list[Choice]:
    """The runtime's choice for each logged call, given the `Call` that it makes. Equal ones should be one object."""
    choices = [Choice()] * len(asked)
    groups: dict[tuple[int, float, float, bool], list[int]] = defaultdict(list)
    for at, (logged, call) in enumerate(asked):
        if reason := _beyond_selection(logged) or _beyond_the_library(logged, call, stated):
            choices[at] = Choice(unknown=reason)
        else:
            operands = logged.operands
            is_in_place = operands.is_in_place or call.is_in_place
            groups[id(call), class_of(operands.alpha), class_of(operands.beta), is_in_place].append(at)
    for (_, alpha, beta, is_in_place), places in groups.items():
        call = asked[places[0]][1]._replace(alpha=alpha, beta=beta, is_in_place=is_in_place)
        sizes = [asked[at][0].size for at in places]
        if any(asked[at][0].operands.leading != Operands().leading for at in places):
            sizes = [with_strides(asked[at][0], call) for at in places]
        with well_formed(selector.root.path):
            for at, choice in zip(places, selector.select(call, sizes, searches_all=True), strict=True):
                choices[at] = choice
    return choices


def _beyond_selection(logged: WorkloadCall) -> str:
    if logged.is_grouped:
        return "one kernel is chosen for a whole grouped call"
    if logged.operands.alpha == 0:
        return "with alpha 0 there is no product"
    return logged.unusual and f"the call has {logged.unusual}"


def _beyond_the_library(logged: WorkloadCall, call: Call, stated: Request) -> str:
    """Why gemv takes the call, or may. A call that is not from rocBLAS's log is in place only if the user says so."""
    may_be_in_place = bool(logged.library) if stated.is_in_place is None else stated.is_in_place
    if not (may_be_in_place and may_go_to_gemv(logged, call, stated)):
        return ""
    if not (stated.rocblas and stated.rocblas.has_gemv_path):
        return _GEMV_IN_SOME_RELEASES
    return Untabled.GEMV if stated.is_in_place else _GEMV_IF_IN_PLACE


def may_go_to_gemv(logged: WorkloadCall, call: Call, stated: Request) -> bool:
    """Whether gemv takes the call if it is in place, unless the release is known to have no such path."""
    if 1 not in logged.size[:2] or not stated.rocblas or stated.rocblas.has_gemv_path is False:
        return False
    if call.dialect != "tensile" or logged.operands.is_in_place:  # as a log marks sgemm and its like, which have no D
        return False
    transposes = logged.transposes or stated.transposes or "".join("NT"[each] for each in call.transposes)
    return suits_gemv(call, transposes, with_strides(logged, call))


def class_of(scalar: float | None) -> float:
    """A scalar as far as kernels tell it from others: -1, 0, 1 or else 2. One that is not logged is taken for 1."""
    return 1 if scalar is None else scalar if scalar in (-1, 0, 1) else 2


def with_strides(logged: WorkloadCall, call: Call) -> Size:
    """The size, the leading dimensions and the strides. D lies as C does, and C is packed, unless the log says."""
    m, n, _, k = logged.size
    shapes = call.shapes(m, n, k)
    lda, ldb, ldc, ldd = logged.operands.leading
    leading = [own or rows for own, (rows, _) in zip((lda, ldb, ldc, ldd or ldc), shapes, strict=True)]
    of_a, of_b, of_c, of_d = logged.operands.strides
    strides = [
        min(step * columns, MAX_NUMBER) if own is None else own
        for own, step, (_, columns) in zip(
            (of_a, of_b, of_c, of_c if of_d is None else of_d), leading, shapes, strict=True
        )
    ]
    return (*logged.size, *leading, *strides)


def _with_switches(call: Call, logged: WorkloadCall) -> Call:
    """Follows `ConstructTensileProblem` in each library's tensile_host.cpp."""
    flags = logged.flags
    switches = {
        "groupedGemm": logged.is_grouped,
        "swizzleTensorA": "A" in logged.swizzled,
        "swizzleTensorB": "B" in logged.swizzled,
        "stochasticRounding": "stochastic_rounding" in flags and "Float8" in call.problem["dType"],
    }
    return call._replace(
        problem={**call.problem, **switches},
        metric="CUEfficiency" if "use_cu_efficiency" in flags else call.metric,
        fp16_alt="fp16_alt_impl" in flags,
        fp16_alt_round="fp16_alt_impl_round" in flags,
    )


def _atomics_of(logged: WorkloadCall, stated: bool | None) -> bool | None:
    """Whether the call or the user allows atomics. A bench line has no word for its release's default."""
    if "atomics_not_allowed" in logged.flags:
        return False
    return True if stated is None and "atomics_allowed" in logged.flags else stated
