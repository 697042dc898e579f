"""Files that must not be built together, since the runtime would take the kernels of one for the calls of the other."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from tunemerge.gemm.problem import problem_differences, problem_key
from tunemerge.logic.model import Header
from tunemerge.logic.tree import LogicFile
from tunemerge.targets.base import MALFORMED, NotCompilableError, Target
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import FrozenMap
from tunemerge.util.packing import pack

# No predicate of a problem type shows these, and yet files that differ in them can share a table.
_HARMLESS_KEYS = frozenset(
    {
        # Each solution has its own predicates for them.
        *("UseInitialStridesAB", "UseInitialStridesCD", "Fp16AltImpl", "Fp16AltImplRound"),
        # They change how a result is worked out or a kernel is named, but not which calls it is right for.
        *("Fp8NoPackUpConversion", "SilentHighPrecisionAccumulate", "TileAwareSelection", "AllowNoFreeDims"),
        # The operation's identifier is a predicate, and says all that they do.
        *("OperationType", "IndexAssignmentsA", "IndexAssignmentsB", "NumIndicesC", "ConvolutionConfig"),
    }
)


class Clash(NamedTuple):
    file: LogicFile
    message: str  # it goes on from the file's name


def require_no_clash(chosen: Sequence[LogicFile], target: Target) -> None:
    if clashes := [*mixed_revisions(chosen), *fused_problems(chosen, target)]:
        raise InputError(*(f"{clash.file.location}: {clash.message}" for clash in clashes))


def mixed_revisions(chosen: Sequence[LogicFile]) -> Iterator[Clash]:
    """No predicate tells silicon revisions apart, so upstream builds a library for each in a run of its own."""
    examples: dict[str, dict[str, LogicFile]] = defaultdict(dict)
    for file in chosen:
        examples[file.header.architecture].setdefault(file.header.revision, file)
    for by_revision in examples.values():
        first, *others = sorted(by_revision)
        for other in others:
            yield Clash(
                by_revision[other],
                f"is for the silicon revision {other}, and {by_revision[first].location} is for {first}. One library "
                f"cannot hold both: compile each into its own folder, with --architecture {first} and with "
                f"--architecture {other}, or name one under `architectures` in the config.",
            )


def fused_problems(chosen: Sequence[LogicFile], target: Target) -> Iterator[Clash]:
    """Files of different problem types, whose solutions ask the very same of a call."""
    demands: dict[FrozenMap, bytes | None] = {}  # many files share a problem type
    firsts: dict[Hashable, LogicFile] = {}
    for file in chosen:
        header = file.header
        if header.problem not in demands:
            demands[header.problem] = _demands(header, target)
        if demands[header.problem] is None:
            continue
        hardware = (header.revision, header.cu_count, header.is_apu, header.chip_ids)
        mode = (header.metric, header.fp16_alt, header.fp16_alt_round)
        first = firsts.setdefault((hardware, mode, demands[header.problem]), file)
        if keys := _harmful_differences(header, first.header):
            yield Clash(
                file,
                f"its problem type differs from that of {first.location} in {', '.join(keys)}, which a library for "
                f"{target.name} cannot show. The runtime would use the kernels of each for the calls of both. "
                "Remove one of the files, or build them into separate libraries.",
            )


def _demands(header: Header, target: Target) -> bytes | None:
    try:
        return pack(target.problem_predicates(target.problem(header)))
    except (NotCompilableError, *MALFORMED):
        return None  # translating the file says what is wrong with it


def _harmful_differences(header: Header, other: Header) -> list[str]:
    if problem_key(header.problem, header.dialect) == problem_key(other.problem, other.dialect):
        return []
    return [
        key for key in problem_differences(header.problem, other.problem, header.dialect) if key not in _HARMLESS_KEYS
    ]
