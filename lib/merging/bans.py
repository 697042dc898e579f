"""Kernels that must be in no output. This is rule 11 of `docs/merge-rules.md`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, partial
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from tunemerge.compiler.unit import has_empty_table
from tunemerge.gemm.kind import MODEL_KINDS
from tunemerge.gemm.size import Size
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.kernels import NAME_KEYS, Kernel, ids_of_other_builds, kernels_of
from tunemerge.logic.model import Logic
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.holds import is_within
from tunemerge.merging.ledger import Entry, Outcome, Reason
from tunemerge.merging.prune import remove_solutions
from tunemerge.util.cache import Cache, Key
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import freeze

_Text = Annotated[str, Meta(min_length=1)]
_FALSE_MEANS_ANY = ("AssertAlphaValue", "AssertBetaValue")  # and so is not 0
Hits = dict[str, tuple[int, ...]]  # by a kernel's id, the numbers of the bans that it fits


def is_kernel_id(text: str) -> bool:
    return bool(re.fullmatch("k[0-9a-f]{12}", text.strip().lower()))


def parameter_value(value: Any) -> Any:
    """A value as logic would hold it. A command line gives even numbers as text."""
    if isinstance(value, Mapping):
        return {parameter_value(key): parameter_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(parameter_value, value))
    if not isinstance(value, str):
        return value if isinstance(value, int | float | None) else str(value)
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(value.lower(), type=bool | int | float | list[int])
    return value


class Ban(Struct, frozen=True, kw_only=True):
    """Kernels to take out. A kernel is banned when it fits everything that is given."""

    reason: _Text
    kernel: _Text | None = None
    name: _Text | None = None
    where: dict[str, Any] = {}
    file: _Text | None = None
    architecture: _Text | None = None

    def faults(self) -> list[str]:
        if not (self.kernel or self.name or self.where):
            return ["would ban every kernel. Give it a kernel, name or where."]
        if self.kernel and not is_kernel_id(self.kernel):
            return [f"has the kernel {self.kernel!r}, which is no id. Write k and twelve hex digits, or use `name`."]
        return []

    def fits_id(self, ids: str) -> bool:
        return self.kernel is None or self.kernel.strip().lower() in ids

    def fits(self, kernel: Kernel) -> bool:
        params = kernel.solution.params
        names = (str(params[key]) for key in ("CustomKernelName", *NAME_KEYS) if params.get(key))
        if self.name and not any(fnmatchcase(name, self.name) for name in names):
            return False
        if not all(_has_value(kernel, key, value) for key, value in self.where.items()):
            return False
        return self.kernel is None or self.fits_id(_all_ids([kernel]))  # last, since ids are costly

    def __str__(self) -> str:
        where = " and ".join(f"{key}={value}" for key, value in self.where.items())
        given = {"kernel": self.kernel, "name": self.name, "where": where}
        given |= {"file": self.file, "architecture": self.architecture}
        return ", ".join(f"{key} {value}" for key, value in given.items() if value)


def _has_value(kernel: Kernel, key: str, wanted: Any) -> bool:
    value = kernel.solution.params.get(key, solution_defaults(kernel.header.dialect).get(key))
    if key in _FALSE_MEANS_ANY and (value is False) != (wanted is False):
        return False
    return bool(value == freeze(wanted))


class _IdsKey(Key, frozen=True):
    digest: str


class _FitsKey(Key, frozen=True):
    digest: str
    kernel: str | None
    name: str | None
    where: dict[str, Any]


class Bans(Struct, frozen=True):
    """The bans that apply to one file."""

    listed: Sequence[Ban] = ()  # all that there are, so that a number means the same in each file
    numbers: Sequence[int] = ()
    known: Hits = {}  # kernels that are banned here whatever their names, since a copy or a twin of them is

    @classmethod
    def for_file(cls, bans: Sequence[Ban], path: str, architecture: str) -> "Bans":
        numbers = [at for at, ban in enumerate(bans) if is_within(path, architecture, ban.file, ban.architecture)]
        return cls(bans, numbers)

    def __bool__(self) -> bool:
        return bool(self.numbers or self.known)

    def knowing(self, hits: Hits) -> "Bans":
        return replace(self, known=joined(self.known, hits))

    def hits(self, kernels: Iterable[Kernel]) -> Hits:
        found: dict[str, set[int]] = defaultdict(set)
        for kernel in kernels if self else ():
            numbers = [number for number in self.numbers if self.listed[number].fits(kernel)]
            numbers += self.known.get(kernel.id, ()) if self.known else ()
            if numbers:
                found[kernel.id].update(numbers)
        return {kernel: tuple(sorted(numbers)) for kernel, numbers in found.items()}

    def reason(self, numbers: Sequence[int]) -> str:
        return self.listed[numbers[0]].reason

    def reasons(self, kernels: Sequence[Kernel], hits: Hits) -> dict[int, str]:
        """The reason for each banned position.

        It goes by id, so a copy of a banned kernel under another name is banned too.
        """
        if not hits:
            return {}
        return {at: self.reason(hits[each.id]) for at, each in enumerate(kernels) if each.id in hits}

    def are_in(self, file: LogicFile, results: Cache) -> bool:
        """Whether the file has a banned kernel. Once the cache has its ids, a ban by id never needs to read it."""
        kernels = cache(lambda: kernels_of(file.load(results)))
        ids = cache(lambda: results.memo(_IdsKey(file.digest), str, lambda: _all_ids(kernels())))

        def fits_any(ban: Ban) -> bool:
            return any(map(ban.fits, kernels()))

        def is_in(ban: Ban) -> bool:
            if ban.kernel and not ban.fits_id(ids()):
                return False
            return results.memo(_FitsKey(file.digest, ban.kernel, ban.name, ban.where), bool, partial(fits_any, ban))

        return any(is_in(self.listed[number]) for number in self.numbers)


def _all_ids(kernels: Iterable[Kernel]) -> str:
    """Each id by which a ban may mean one of these kernels. There are many, so they are one text."""
    return "".join(
        name for each in kernels for name in (*each.ids, *ids_of_other_builds(each.identity, each.header.dialect))
    )


def joined(first: Hits, second: Hits) -> Hits:
    return {kernel: tuple(sorted({*first.get(kernel, ()), *second.get(kernel, ())})) for kernel in first | second}


class AfterBans(NamedTuple):
    """Logic without its banned kernels, an entry for each row that went, and those kernels."""

    logic: Logic
    removals: list[Entry]
    hits: Hits

    @property
    def is_emptied(self) -> bool:
        """Whether the file must go. Upstream's build would write its empty table, and that can crash the runtime."""
        return bool(self.hits) and has_empty_table(self.logic)


def take_out(logic: Logic, bans: Bans, path: str) -> AfterBans:
    kernels = kernels_of(logic) if bans else []
    hits = bans.hits(kernels)
    if not hits:
        return AfterBans(logic, [], hits)
    if logic.header.kind in MODEL_KINDS:
        raise InputError(
            f"{path}: has the banned kernel {min(hits)}, which cannot be taken out of a trained {logic.header.kind}. "
            "Retrain it or remove the file, or narrow the ban to other files."
        )
    reasons, length = bans.reasons(kernels, hits), logic.header.size_length
    removals = [
        Entry.removal(row.size[:length], row.efficiency, kernels[row.position].id, Reason.BANNED, reasons[row.position])
        for row in logic.rows
        if row.position in reasons
    ]
    return AfterBans(remove_solutions(logic, reasons), sorted(removals, key=lambda entry: entry.size), hits)


def with_replacements(entries: Iterable[Entry], length: int) -> list[Entry]:
    """The ledger in order of size, where a row that is added after a banned one went has replaced it.

    The two are no rivals, so that is neither a gain nor a loss.
    """
    gone: dict[Size, list[Entry]] = defaultdict(list)
    ledger = []
    for entry in entries:
        is_new = entry.outcome in (Outcome.ADDED, Outcome.DERIVED) and not entry.old_kernel
        if entry.is_banned_row:
            gone[entry.size].append(entry)
        elif is_new and (removals := gone.get(entry.size[:length])):
            ledger.append(_in_place_of(removals.pop(0), entry))
        else:
            ledger.append(entry)
    return sorted([*ledger, *chain.from_iterable(gone.values())], key=attrgetter("size"))


def _in_place_of(removal: Entry, entry: Entry) -> Entry:
    return replace(
        entry,
        outcome=Outcome.REPLACED if entry.outcome == Outcome.ADDED else entry.outcome,
        detail=removal.reason,
        remarks=(),
        old_efficiency=removal.old_efficiency,
        old_kernel=removal.old_kernel,
        cause=Reason.REPLACES_BANNED,
    )
