"""Which numbers of a size make the key of a row, and what the runtime calls them."""

from collections.abc import Callable, Sequence
from operator import itemgetter

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.library.nodes import SIZE_PROPERTIES, Property
from tunemerge.logic.model import Header
from tunemerge.targets.base import Target

_USUAL_ORDER = (2, 3, 0, 1)  # how a header's `index_order` says M, N, batch and K
_PROPERTY_BY_INDEX = dict(zip(_USUAL_ORDER, SIZE_PROPERTIES, strict=True))


def _key_columns(header: Header, target: Target) -> dict[int, str]:
    """Position in a size -> property."""
    if header.kind == Kind.RANGE:
        both_ends = [end for name in SIZE_PROPERTIES for end in (name, name)]
        return dict(enumerate(both_ends))
    names = map(_PROPERTY_BY_INDEX.get, header.index_order or _USUAL_ORDER)
    with_batch = header.kind in target.kinds_with_batch
    return {at: name for at, name in enumerate(names) if name and (with_batch or name != "BatchSize")}


def key_function(header: Header, target: Target) -> Callable[[Sequence[int]], Size]:
    return itemgetter(*_key_columns(header, target))


def key_properties(header: Header, target: Target) -> list[Property]:
    return [{"type": name, "index": 0} for name in _key_columns(header, target).values()]
