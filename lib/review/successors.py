"""What serves a size once its row is gone, and which calls are left with no kernel."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from msgspec import Struct

from tunemerge.gemm.kind import TABLELESS_KINDS, Kind
from tunemerge.gemm.size import Size
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.logic.headers import subject_of
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.guard import probes
from tunemerge.merging.guard_library import Pick, Runtime
from tunemerge.merging.neighbours import SENSELESS, Surroundings, beyond_reach
from tunemerge.review.impact import SWEEP
from tunemerge.review.records import Aftermath, Successor
from tunemerge.runtime.calls import ordinary_call
from tunemerge.targets.base import MALFORMED
from tunemerge.util.cache import Cache, Key
from tunemerge.util.errors import InputError


class Loss(Struct, frozen=True):
    """What one file has lost."""

    file: LogicFile  # as it was
    sizes: list[Size]  # of its rows that are gone, or that an edit wrote
    banned: list[str]  # the ids of its kernels that a ban took
    undone: list[tuple[Size, str]] = []  # from `undone_by_edit`


class _AftermathKey(Key, frozen=True):
    path: str
    sizes: list[Size]
    banned: list[str]
    undone: list[tuple[Size, str]]
    trees: list[list[tuple[str, str]]]  # the paths and digests of the files that may answer, before and after
    workload: Sequence[WorkloadCall]
    target: str
    custom_kernels: str


def aftermath(
    loss: Loss, before: Surroundings, after: Surroundings, workload: Sequence[WorkloadCall], cache: Cache
) -> Aftermath:
    """What follows from one file's loss. `before` and `after` hold the whole tree."""
    file = loss.file
    before, after = (each.among(each.files, file.header) for each in (before, after))
    trees = [
        [(other.path, other.digest) for other in each.files if isinstance(other, LogicFile)] for each in (before, after)
    ]
    key = _AftermathKey(
        file.path,
        loss.sizes,
        loss.banned,
        loss.undone,
        trees,
        workload,
        after.target_name,
        after.custom_kernels.digest,
    )
    return cache.memo(key, Aftermath, partial(_aftermath, loss, before, after, workload))


def _aftermath(loss: Loss, before: Surroundings, after: Surroundings, workload: Sequence[WorkloadCall]) -> Aftermath:
    path, header = loss.file.path, loss.file.header
    doubt = beyond_reach(path, header, after)
    if not doubt:
        try:
            return _follow(loss, before, after, workload)
        except InputError:  # its message has a location, which a release must not
            doubt = f"Its logic is beyond {after.target_name}."
        except MALFORMED:
            doubt = SENSELESS
    return Aftermath(path, [_successor(size, Pick(doubt=doubt), path) for size in loss.sizes])


def _follow(loss: Loss, before: Surroundings, after: Surroundings, workload: Sequence[WorkloadCall]) -> Aftermath:
    path, header = loss.file.path, loss.file.header
    asked = {size: probes(size[: header.size_length]) for size in loss.sizes}
    calls = [probe for own in asked.values() for probe in own]
    if loss.banned:
        call = ordinary_call(header, after.target)
        calls += [*(each.size for each in workload if each.is_for(call)), *SWEEP]
    calls = list(dict.fromkeys(calls))
    picks = Runtime([], after).picks(header, calls) if after.files else [Pick()] * len(calls)
    now = dict(zip(calls, picks, strict=True))
    result = Aftermath(path, [_successor(size, now[own[0]], path) for size, own in asked.items()])
    if loss.undone and header.kind != Kind.RANGE:  # a few probes do not speak for a whole range
        result.not_missed = _not_missed(loss, {size: now[own[0]] for size, own in asked.items()}, before)
    if loss.banned:
        result.stranded = _once_served(loss, [call for call, pick in now.items() if pick == Pick()], before)
        # The search for one best kernel does not look at every list of solutions, and other callers do.
        subjects = {subject_of(file.header) for file in after.files}
        result.is_last_of_its_problem = header.kind in TABLELESS_KINDS and subject_of(header) not in subjects
    return result


def _not_missed(loss: Loss, now: Mapping[Size, Pick], before: Surroundings) -> list[tuple[Size, str]]:
    """The undone rows that were not picked, or whose sizes keep their kernels, as with a repeat or a moved row."""
    header, runtime = loss.file.header, Runtime([], before)
    own = (table for table in runtime.tables_for(header) if table.path == loss.file.path)
    needs = {kernel.id: kernel.needs for table in own for kernel in table.kernels}
    undone = [(size, kernel_id) for size, kernel_id in loss.undone if size in now and kernel_id in needs]
    if not undone:
        return []

    def is_missed(size: Size, kernel_id: str, was: Pick) -> bool:
        if was.table is None or was.doubt or now[size].doubt:
            return True
        if _kernel_id(was) == kernel_id:
            return not was.has_kernel_of(now[size])
        # The runtime is asked about one plain call, and the row may have been there for others.
        return not was.table.kernels[was.position].needs.covers(needs[kernel_id])

    picks = runtime.picks(header, [probes(size[: header.size_length])[0] for size, _ in undone])
    return [row for row, was in zip(undone, picks, strict=True) if not is_missed(*row, was)]


def _once_served(loss: Loss, calls: Collection[Size], before: Surroundings) -> list[Size]:
    """The calls that a banned kernel of this file served."""
    if not calls:
        return []
    picks = Runtime([], before).picks(loss.file.header, list(calls))
    is_new = all(file.path != loss.file.path for file in before.files)  # as when an edit has renamed it
    return [
        call
        for call, pick in zip(calls, picks, strict=True)
        if pick.table and (is_new or pick.table.path == loss.file.path) and _kernel_id(pick) in loss.banned
    ]


def _kernel_id(pick: Pick) -> str:
    return pick.table.kernels[pick.position].id if pick.table else ""


def _successor(size: Size, pick: Pick, own_path: str) -> Successor:
    return Successor(size, _kernel_id(pick), _describe(pick, own_path), is_certain=not pick.doubt)


def _describe(pick: Pick, own_path: str) -> str:
    if pick.table is None:
        return f"what serves it now is not known. {pick.doubt}" if pick.doubt else "no kernel serves it now"
    row = f", from the row {list(pick.key)}" if pick.key else ""
    place = "" if pick.table.path == own_path else f" in {pick.table.path}"
    return f"now served by {_kernel_id(pick)}{row}{place}"
