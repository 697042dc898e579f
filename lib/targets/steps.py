"""The levels of a library's tree that all targets have.

They follow the functions inside `MasterSolutionLibrary.FromOriginalState` in Tensile/SolutionLibrary.py.
"""

from collections.abc import Sequence

from tunemerge.gemm.call import Predicate
from tunemerge.gemm.hardware import FALLBACK
from tunemerge.logic.model import DEFAULT_METRIC, Header
from tunemerge.targets.base import ALWAYS, Step, join, predicate


def hardware_step(header: Header, extra: Sequence[Predicate] = (), precedence: tuple[object, ...] = ()) -> Step:
    """More specific hardware comes first: by `precedence`, then more CUs, then the processor's name.

    Follows `HardwarePredicate.FromHardware` and `HardwarePredicate.__lt__` in Tensile/Hardware.py.
    """
    is_fallback = header.architecture == FALLBACK
    if is_fallback:
        return Step("Hardware", ALWAYS, (is_fallback,))
    members = [predicate("Processor", header.architecture)]
    if header.cu_count:
        members.append(predicate("CUCount", header.cu_count))
        order = (is_fallback, precedence, -header.cu_count, "")
    else:
        order = (is_fallback, precedence, 0, header.architecture)
    return Step("Hardware", predicate("AMDGPU", join("And", [*members, *extra])), order)


def flag_step(tag: str | None) -> Step:
    """A row for the calls that ask for `tag`. With None it takes every call, and so comes last."""
    return Step("Problem", predicate(tag) if tag else ALWAYS, (tag is None, tag))


def metric_step(header: Header) -> Step:
    return flag_step(None if header.metric == DEFAULT_METRIC else header.metric)


def metric_suffix(header: Header) -> str:
    """The piece of a part's name for `metric_step`."""
    return "" if header.metric == DEFAULT_METRIC else f"_{header.metric}"


def cu_suffix(header: Header) -> str:
    """The piece of a part's name for the CU count in `hardware_step`."""
    return f"_CU{header.cu_count}" if header.cu_count else ""
