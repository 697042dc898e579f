"""All that a history remembers of one size or kernel, for `tunemerge log`."""

from collections.abc import Iterator

from msgspec import Struct

from tunemerge.gemm.size import Size, spell_size
from tunemerge.history.folder import Listing, Topic, topic_in
from tunemerge.history.table import Measurement, Wanted, find
from tunemerge.logic.model import Header
from tunemerge.util import files
from tunemerge.util.errors import Faults


class _Sizes(Struct):
    """A size, with any leading dimensions."""

    spelt: str

    def __contains__(self, other: object) -> bool:
        return f"{other}x".startswith(f"{self.spelt}x")


def look_up(
    history: Listing, header: Header, size: Size | None, kernel: str | None, faults: Faults
) -> Iterator[Measurement]:
    topic = str(Topic.of(header))
    wanted = Wanted(_Sizes(spell_size(size)) if size else None, {kernel} if kernel else None)
    for name, location in history.locations.items():
        if topic_in(name) == topic:
            with faults.collect():
                yield from find(files.read_bytes(location), location, wanted)
