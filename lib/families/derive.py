"""Which members of a tree are written from which reference."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from tunemerge.families.convert import Conversion, RefusedError, types_of
from tunemerge.families.table import Family, MemberTypes, families_for, member_names, parse_member
from tunemerge.logic.headers import header_key
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.tree import LogicFile
from tunemerge.util.errors import InputError

# Shipped int8 logic is derived from fp8, but int8 tuning is no evidence for fp8. It is a source only on request.
_RELUCTANT_SOURCE = "I8II"


class ConvertSettings(Struct, frozen=True, kw_only=True):
    create: tuple[str, ...] | Literal["all"] = ()  # members to write where the tree has none
    families: tuple[Family, ...] = ()  # besides the built-in ones

    def wanted(self) -> set[str]:
        """The members that `create` asks for, in their usual spelling."""
        valid = member_names(self.families)
        if self.create == "all":
            return set(valid)
        wanted = set()
        for name in self.create:
            member = parse_member(name)
            if member is None or str(member) not in valid:
                raise InputError(f"{name!r} is no family member. Use all, or some of {', '.join(valid)}.")
            wanted.add(str(member))
        return wanted

    def without_effect(self, derived: Collection[MemberTypes], refusals: Sequence[str]) -> list[str]:
        """A note on the members that `create` names and that are not among `derived`, if there is need of one."""
        if self.create == "all":
            return []  # `all` asks only for what can be derived
        if refusals:
            return []  # the refusals already say why a member is missing
        missing = self.wanted() - {str(types) for types in derived}
        if not missing:
            return []
        names = ", ".join(sorted(missing))
        return [f"No {names} is written, since no file of that family is there to derive it from."]


class Derivation(Struct, frozen=True):
    """One member that could be written from a reference."""

    reference: LogicFile
    family: Family
    to: MemberTypes
    path: str
    existing: LogicFile | None

    def convert(self, logic: Logic) -> Logic:
        """Converts the reference's logic, or raises `RefusedError` with the reason."""
        return Conversion(logic.header, self.to).apply(logic, self.family)

    def refusal(self, reason: object) -> str:
        return f"{self.reference.path}: not converted to {self.to}: {reason}."


def same_tuning(first: Logic, second: Logic) -> bool:
    """Whether two files hold the same kernels and rows in the same order, whatever their names and layout."""
    return (
        len(first.solutions) == len(second.solutions)
        # A NaN equals nothing, so rows that seem to differ are compared as text too.
        and (first.rows == second.rows or repr(first.rows) == repr(second.rows))
        and (first.range_rules, first.tile_selection) == (second.range_rules, second.tile_selection)
        and all(one.is_same(other) for one, other in zip(kernels_of(first), kernels_of(second), strict=True))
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
    """The members of the files at `sources`: each that the tree has, and each that `settings` asks for.

    A family's first member in the tree is its reference. `tree` must be whole, and a new member never takes one of
    `other_paths`. `is_lone_file` says that the user named just this file. Each member that cannot be written adds its
    reason to `refusals`.
    """
    finder = _MemberFinder(tree, settings, refusals, is_lone_file)
    taken = {path.lower() for path in other_paths} | {file.path.lower() for file in tree}
    for file in tree:
        if file.path not in sources:
            continue
        for derivation in finder.derivations_from(file):
            path = derivation.path.lower()
            if derivation.existing is None and path in taken:
                refusals.append(derivation.refusal(f"{derivation.path} is taken by a file of another type"))
            else:
                taken.add(path)
                yield derivation


class _MemberFinder:
    """Finds the other members of a file's families, whether the tree has them or not."""

    def __init__(
        self, tree: Sequence[LogicFile], settings: ConvertSettings, refusals: list[str], is_lone_file: bool
    ) -> None:
        self._wanted = settings.wanted()
        self._extra_families = settings.families
        self._refusals = refusals
        self._is_specific_request = settings.create != "all" or is_lone_file
        self._files_by_key: dict[Hashable, list[LogicFile]] = defaultdict(list)
        for file in tree:
            self._files_by_key[header_key(file.header)].append(file)

    def derivations_from(self, file: LogicFile) -> Iterator[Derivation]:
        """Each member that exists or is wanted, once, from the families whose reference this file is."""
        types = types_of(file.header)
        if types is None:
            return
        seen = {types}
        for family in self._families_of(file.header, types):
            members = list(self._other_members(file, types, family))
            if not self._is_reference(types, family, members):
                continue
            for member in members:
                if member.to not in seen and (member.existing or str(member.to) in self._wanted):
                    seen.add(member.to)
                    yield member

    def _families_of(self, header: Header, types: MemberTypes) -> list[Family]:
        own = [family for family in families_for(header.dialect, self._extra_families) if str(types) in family.members]
        holding = [family for family in own if family.holds_on(header.architecture)]
        # Where none holds on this architecture, one is still tried, so that its refusal tells the user why.
        return holding or own[:1]

    def _is_reference(self, types: MemberTypes, family: Family, others: Sequence[Derivation]) -> bool:
        if str(types) == _RELUCTANT_SOURCE and not self._is_specific_request:
            return False
        if family.mutual:
            return True
        earlier = family.members[: family.members.index(str(types))]
        return not any(other.existing and str(other.to) in earlier for other in others)

    def _other_members(self, file: LogicFile, types: MemberTypes, family: Family) -> Iterator[Derivation]:
        for name in family.members:
            to = parse_member(name)
            if to is None or to == types:
                continue
            try:
                conversion = Conversion(file.header, to)
            except RefusedError as reason:
                if str(to) in self._wanted:
                    self._refusals.append(Derivation(file, family, to, path="", existing=None).refusal(reason))
                continue
            path = conversion.path(file.path)
            existing = self._existing(conversion.header, path)
            yield Derivation(file, family, to, existing.path if existing else path, existing)

    def _existing(self, header: Header, usual_path: str) -> LogicFile | None:
        """The tree's file for this header. Of several, the one at the usual path is preferred."""
        alike = self._files_by_key.get(header_key(header), [])
        for file in alike:
            if file.path == usual_path:
                return file
        return alike[0] if alike else None
