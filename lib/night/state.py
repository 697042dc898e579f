"""What the stages of a night hand to one another.

Bad input does not fail a job. It travels on as a message, so that one run finds every fault, and `logic` refuses.
"""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.compiler.build import Compiler
from tunemerge.compiler.names import Variation
from tunemerge.compiler.unit import Summary
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.text.read import loads
from tunemerge.logic.text.write import dumps
from tunemerge.logic.tree import LogicFile
from tunemerge.measurements.machines import Machines
from tunemerge.measurements.noise import Noise
from tunemerge.merging.bans import Hits
from tunemerge.merging.ledger import Entry
from tunemerge.merging.open_rows import joined_listings
from tunemerge.merging.runs import Gap
from tunemerge.merging.source import Incoming
from tunemerge.night.plan import Night
from tunemerge.util import files
from tunemerge.util.packing import pack, read, unpack

VERDICT = "verdict.msgpack"  # in the work folder

_PIECE = 10_000  # entries that are packed together


class Remarks(Struct):
    bad_input: list[str] = []  # faults that `on_bad_input: skip` goes on without
    fatal: list[str] = []
    notes: list[str] = []
    open_conflicts: list[str] = []  # of edits. They stop the night like a gate, so that it has a report
    settled_conflicts: list[str] = []
    bad_base: list[str] = []  # never skipped, since the library would lack every kernel of such a file
    left_out: list[str] = []  # files of unknown kinds. They stop nothing, but count as skipped

    @classmethod
    def joined(cls, all_remarks: Iterable["Remarks"]) -> "Remarks":
        listed = list(all_remarks)
        return cls(
            *(sorted({text for each in listed for text in getattr(each, name)}) for name in cls.__struct_fields__)
        )

    def blocking(self, night: Night) -> list[str]:
        return self.fatal + self.bad_base + (self.bad_input if night.config.on_bad_input == "stop" else [])


class Item(Struct):
    """One logic file on its way from the base to the release."""

    path: str
    base: LogicFile | None
    file: LogicFile | None  # as it is now; None until a new file has been merged, and once it is removed
    header: Header  # the latest that it had, or would have had
    partials: list[Incoming] = []
    is_touched: bool = False  # by a partial
    is_edited: bool = False
    edited: LogicFile | None = None  # as the edits left it
    packed_entries: list[bytes] = []  # most jobs never look at them, and they can be most of a night's memory
    contested: str = ""  # logic with the kernels of the rows that need a benchmark
    holds_used: list[int] = []  # the numbers of the holds that kept a row of its partials back
    gaps: list[tuple[Gap, str]] = []  # its partials whose benchmark data could not be used, and why
    noise: Noise = Noise()
    derived_from: str | None = None
    banned: Hits = {}  # the kernels that a ban took out of it
    banned_on_offer: Hits = {}  # those that it kept from coming in
    is_emptied: bool = False  # by a ban; the file goes once its family has followed it

    @property
    def entries(self) -> list[Entry]:
        return [entry for piece in self.packed_entries for entry in unpack(piece, list[Entry])]

    @entries.setter
    def entries(self, entries: list[Entry]) -> None:
        self.packed_entries = [pack(entries[at : at + _PIECE]) for at in range(0, len(entries), _PIECE)]

    def take_entries(self) -> list[Entry]:
        """The entries, for a job that holds all of a night's at once. They share their texts, and the item has none."""
        taken = []
        while self.packed_entries:
            for each in unpack(self.packed_entries.pop(0), list[Entry]):
                source, old, new = map(sys.intern, (each.source, each.old_kernel, each.new_kernel))
                taken.append(replace(each, source=source, old_kernel=old, new_kernel=new))
        return taken

    @property
    def is_changed(self) -> bool:
        return digest_of(self.base) != digest_of(self.file)

    @property
    def after_edits(self) -> LogicFile | None:
        return self.edited if self.is_edited else self.base

    def take_edit(self, file: LogicFile | None) -> None:
        self.file, self.edited, self.is_edited = file, file, True
        self.header = file.header if file else self.header

    def add_contested(self, text: str) -> None:
        if self.contested and text:
            listings = [loads(each.encode(), self.path) for each in (self.contested, text)]
            text = dumps(joined_listings(self.header, listings), self.path).decode()
        self.contested = text or self.contested


class Share(Struct):
    """The files that one job of merge, prune and convert looks after. A family is never split."""

    items: list[Item]
    compiler: Compiler | None  # None if the tree cannot be compiled at all
    remarks: Remarks
    neighbours: list[
        LogicFile
    ] = []  # the files, before bans and partials, that may answer the same calls as those with partials
    machines: Machines = Machines()  # those of the whole night. The files of one lie in one share


class TranslatedShare(Struct):
    summaries: dict[str, Summary]  # by path, each without its variation
    changed: Variation  # of the files that tonight changes, together
    unchanged: Variation
    remarks: Remarks


class Build(Struct):
    """The whole merged tree, as the stages after `translate` see it."""

    shares: list[Share]
    translated: list[TranslatedShare]
    remarks: Remarks

    @classmethod
    def read(cls, shares: Sequence[str], translated: Sequence[str] = ()) -> "Build":
        own = [read(path, Share) for path in shares]
        more = [read(path, TranslatedShare) for path in translated]
        return cls(own, more, Remarks.joined([each.remarks for each in own] + [each.remarks for each in more]))

    @property
    def compiler(self) -> Compiler | None:
        return self.shares[0].compiler

    @property
    def items(self) -> list[Item]:
        return sorted((item for share in self.shares for item in share.items), key=lambda item: item.path)

    @property
    def tree(self) -> list[LogicFile]:
        return [item.file for item in self.items if item.file]

    @property
    def base_tree(self) -> list[LogicFile]:
        return [item.base for item in self.items if item.base]

    @property
    def summaries(self) -> dict[str, Summary]:
        return {path: summary for each in self.translated for path, summary in each.summaries.items()}

    def variations(self, *, with_changed: bool = True) -> list[Variation]:
        unchanged = [each.unchanged for each in self.translated]
        return unchanged + [each.changed for each in self.translated] if with_changed else unchanged


class Text(Struct):
    """A new version of a logic file."""

    data: bytes
    header: Header

    @classmethod
    def of(cls, logic: Logic, path: str) -> "Text":
        return cls(dumps(logic, path), logic.header)

    def store(self, folder: Path, path: str) -> LogicFile:
        location = folder / path
        files.write_atomically(location, self.data)
        return LogicFile(path, str(location), files.digest(self.data), len(self.data), self.header, alias=path)


class FileUpdate(Struct):
    """What a ban, prune or convert makes of one file. It is cached."""

    text: Text | None = None  # None where the file stays as it is
    entries: list[Entry] = []
    remarks: list[str] = []
    banned: Hits = {}
    banned_on_offer: Hits = {}
    is_empty: bool = False
    contested: str = ""  # logic with the kernels that derived rows replace


def digest_of(file: LogicFile | None) -> str | None:
    return file.digest if file else None


class GateResult(Struct):
    word: str  # the verdict
    totals: dict[str, int]
    headline: list[str]  # for the terminal
