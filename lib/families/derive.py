"""Which members of a tree are written from which reference, and which are left alone."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.families.convert import Conversion, RefusedError, types_of
from tunemerge.families.table import Family, Types, families_for, member_names, parse_member
from tunemerge.logic.headers import header_key
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Logic
from tunemerge.logic.tree import LogicFile
from tunemerge.util.errors import InputError

# Shipped int8 logic is derived from fp8, but int8 tuning is no evidence for fp8. It is a source only on request.
_RELUCTANT_SOURCE = "I8II"


class ConvertSettings(Struct, frozen=True, kw_only=True):
    create: tuple[str, ...] | Literal["all"] = ()  # members to write where the tree has none
    families: tuple[Family, ...] = ()  # besides the built-in ones

    def wanted(self) -> set[str]:
        valid = member_names(self.families)
        if self.create == "all":
            return set(valid)
        for name in self.create:
            if str(parse_member(name)) not in valid:
                raise InputError(f"{name!r} is no family member. Use all, or some of {', '.join(valid)}.")
        return {str(parse_member(name)) for name in self.create}

    def without_effect(self, derived: Collection[Types], refusals: Sequence[str]) -> list[str]:
        """A sentence on the members that were asked for by name, and that no file can be converted to."""
        if self.create == "all" or refusals:
            return []
        if missing := sorted(self.wanted() - set(map(str, derived))):
            return [f"No {', '.join(missing)} is written, since no file of that family is there to derive it from."]
        return []


class Derivation(Struct, frozen=True):
    """One member that could be written from a reference."""

    reference: LogicFile
    family: Family
    to: Types
    path: str
    existing: LogicFile | None

    def convert(self, logic: Logic) -> Logic:
        """Raises `RefusedError` with the reason."""
        return Conversion(logic.header, self.to).apply(logic, self.family)

    def follow(self, reference: Logic, member: Logic) -> Logic:
        """The reference's new tuning, for a member that keeps what its header says of its own hardware."""
        derived, own = self.convert(reference), member.header
        header = replace(
            derived.header, schedule=own.schedule, devices=own.devices, quoted_architecture=own.quoted_architecture
        )
        return replace(derived, header=header)

    def refusal(self, reason: object) -> str:
        return f"{self.reference.path}: not converted to {self.to}: {reason}."


def same_tuning(first: Logic, second: Logic) -> bool:
    """Whether two files hold the same kernels and rows in the same order, whatever their names and layout."""
    return (
        len(first.solutions) == len(second.solutions)
        and (first.rows == second.rows or repr(first.rows) == repr(second.rows))  # NaN equals nothing
        and (first.range_rules, first.tile_selection) == (second.range_rules, second.tile_selection)
        and all(a.identity == b.identity for a, b in zip(kernels_of(first), kernels_of(second), strict=True))
    )


def derivations(
    tree: Sequence[LogicFile],
    sources: Collection[str],
    settings: ConvertSettings,
    refusals: list[str],
    *,
    other_paths: Collection[str] = (),
    is_lone_file: bool = False,
) -> Iterator[Derivation]:
    """For the files at `sources`: each member that the tree has, and each that it lacks and `settings` asks for.

    A family's first member in the tree is its reference. `tree` must be whole, and a new member never takes one of
    `other_paths`. `is_lone_file` says that the user named just this file.
    """
    wanted = settings.wanted()
    by_key = defaultdict(list)
    for file in tree:
        by_key[header_key(file.header)].append(file)
    taken = {path.lower() for path in (*other_paths, *(file.path for file in tree))}
    for file in tree:
        types = types_of(file.header) if file.path in sources else None
        if types is None:
            continue
        own = [
            family for family in families_for(file.header.dialect, settings.families) if str(types) in family.members
        ]
        holding = [family for family in own if family.holds_on(file.header.architecture)]
        seen = {str(types)}
        for family in holding or own[:1]:
            found = list(_members(file, family, by_key, wanted, refusals))
            earlier = family.members[: family.members.index(str(types))]
            if not family.mutual and any(each.existing and str(each.to) in earlier for each in found):
                continue
            if str(types) == _RELUCTANT_SOURCE and settings.create == "all" and not is_lone_file:
                continue
            for each in found:
                if str(each.to) in seen or not (each.existing or str(each.to) in wanted):
                    continue
                seen.add(str(each.to))
                if each.existing or each.path.lower() not in taken:
                    taken.add(each.path.lower())
                    yield each
                else:
                    refusals.append(each.refusal(f"{each.path} is taken by a file of another type"))


def _members(
    file: LogicFile, family: Family, by_key: dict[Any, list[LogicFile]], wanted: set[str], refusals: list[str]
) -> Iterator[Derivation]:
    for to in filter(None, map(parse_member, family.members)):
        if to == types_of(file.header):
            continue
        try:
            conversion = Conversion(file.header, to)
        except RefusedError as reason:
            if str(to) in wanted:
                refusals.append(Derivation(file, family, to, "", None).refusal(reason))
            continue
        path = conversion.path(file.path)
        alike = by_key.get(header_key(conversion.header), [])
        existing = next((other for other in alike if other.path == path), alike[0] if alike else None)
        yield Derivation(file, family, to, existing.path if existing else path, existing)
