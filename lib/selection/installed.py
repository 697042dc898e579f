"""What an installed library makes of the calls of a workload."""

from pathlib import Path

from tunemerge.gemm.call import Call
from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.workload import LIBRARY_NAMES, Epilogue, WorkloadCall
from tunemerge.library.reader import well_formed
from tunemerge.selection.offers import Offer, offers_in
from tunemerge.selection.requests import NotOffered, Request, call_from, offer_for
from tunemerge.selection.select import Selector


class OtherLibrary(NotOffered):
    """The call was made to rocBLAS and this is hipBLASLt's library, or the reverse."""


class Installed:
    """A library on one GPU. `defaults` names the GPU, and gives what a call leaves open."""

    def __init__(self, selector: Selector, defaults: Request) -> None:
        self.selector, self.defaults = selector, defaults
        self.offers = offers_in(selector.root)
        self.dialect: Dialect = self.offers[0].dialect

    @classmethod
    def open(cls, location: str | Path, defaults: Request) -> "Installed":
        with well_formed(str(location)):
            return cls(Selector.open(location, defaults.architecture), defaults)

    def request_for(self, logged: WorkloadCall) -> Request:
        defaults = self.defaults
        return defaults._replace(
            types=logged.types or defaults.types,
            transposes=logged.transposes or defaults.transposes,
            compute_inputs=logged.compute_inputs if logged.types else defaults.compute_inputs,
            epilogue=defaults.epilogue if logged.epilogue is None else logged.epilogue,
            is_strided=defaults.is_strided if logged.is_strided is None else logged.is_strided,
        )

    def resolve(self, logged: WorkloadCall) -> tuple[Offer, Call]:
        """Raises `NotOffered`, with a message that goes after the library's name."""
        request = self.request_for(logged)
        called = logged.library or ("tensilelite" if logged.epilogue not in (None, Epilogue()) else self.dialect)
        if called != self.dialect:
            own, other = LIBRARY_NAMES[self.dialect], LIBRARY_NAMES[called]
            raise OtherLibrary(f"is a {own} library, and the call is to {other}. Give {other}'s library.")
        offer = offer_for(request, self.offers)
        return offer, with_switches(call_from(request, offer), logged)


def with_switches(call: Call, logged: WorkloadCall) -> Call:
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
        allows_atomics="atomics_not_allowed" not in flags,
    )
