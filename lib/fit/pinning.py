"""Keeping the installed choice for a held size, where a live neighbour would otherwise capture it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tunemerge.fit.tables import TableEditor
from tunemerge.gemm.call import Call
from tunemerge.gemm.size import Size
from tunemerge.library.reader import Library, read_library
from tunemerge.logic.model import Header
from tunemerge.selection.calls import call_for
from tunemerge.targets.base import Target
from tunemerge.util.errors import InputError
from tunemerge.util.wording import counted

_MOST_ROUNDS = 8
_UNMEASURED = 0.0


class Held(NamedTuple):
    """The sizes of one logic file that wait for a rebuild."""

    header: Header
    editor: TableEditor
    sizes: list[Size]


def pin(held: Sequence[Held], installed: Library, edited: Library, target: Target, banned: Collection[int]) -> None:
    """Adds a row for each held size whose choice in `edited` is not the installed one, unless that is `banned`."""
    calls = [with_default_workspace(call_for(each.header, target)) for each in held]
    unpinned = [_chosen(installed, call, each.sizes) for each, call in zip(held, calls, strict=True)]
    unpinned = [{size: index for size, index in own.items() if index not in banned} for own in unpinned]
    for _ in range(_MOST_ROUNDS):  # a pin is a new row, which can capture another held size in its turn
        is_settled = True
        for each, call, wanted in zip(held, calls, unpinned, strict=True):
            chosen = _chosen(edited, call, list(wanted))
            captured = [size for size, index in wanted.items() if chosen.get(size) != index]
            if captured:
                pins = [each.editor.row(size, wanted.pop(size), _UNMEASURED) for size in captured]
                each.editor.replace_rows([], pins)
                is_settled = False
        if is_settled:
            break


def require_still_served(
    header: Header, sizes: Sequence[Size], installed: Library, edited: Library, target: Target
) -> None:
    """For the sizes of a banned kernel. The logic may have another kernel for them that is not installed."""
    call = with_default_workspace(call_for(header, target))
    if lost := sorted(_chosen(installed, call, sizes).keys() - _chosen(edited, call, sizes).keys()):
        raise InputError(
            f"{installed.path}: the ban leaves {counted(len(lost), 'size')}, such as {list(lost[0])}, with no kernel "
            "until a rebuild. Offer an installed kernel for them, or build the library anew without compile.fit."
        )


def with_default_workspace(call: Call) -> Call:
    """rocBLAS has a workspace of its own. hipBLASLt's callers bring theirs."""
    from tunemerge.selection.workspace import rocblas_workspace  # it brings NumPy too

    return call._replace(workspace=rocblas_workspace(call.architecture)) if call.dialect == "tensile" else call


def _chosen(library: Library, call: Call, sizes: Sequence[Size]) -> dict[Size, int]:
    """The index for each size that gets one. The selector is new each time, since one remembers its tables."""
    from tunemerge.selection.select import Selector  # it brings NumPy, which most fits do without

    choices = Selector(library, read_library).select(call, sizes)
    return {size: choice.index for size, choice in zip(sizes, choices, strict=True) if choice.index is not None}
