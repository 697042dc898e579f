"""Writing a family member from its reference, and what a ban in the reference means for the member."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.families.convert import RefusedError
from tunemerge.families.derive import ConvertSettings, Derivation, derivations, same_tuning
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Logic
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.bans import AfterBans, Ban, Bans, Hits, take_out

_NO_BANS = Bans()


class Following(NamedTuple):
    """A member that the tree has, and the version of its reference that it must match to count as derived."""

    member: LogicFile
    reference: LogicFile


class Derived(NamedTuple):
    """A member as it is to be written, and as it was. Neither has a banned kernel."""

    new: AfterBans
    old: AfterBans | None

    def with_own_hardware(self) -> Logic:
        """The new member, with what the header of the old one says of its hardware."""
        if self.old is None:
            return self.new.logic
        logic, own = self.new.logic, self.old.logic.header
        header = replace(
            logic.header, schedule=own.schedule, devices=own.devices, quoted_architecture=own.quoted_architecture
        )
        return replace(logic, header=header)


class _Follower(NamedTuple):
    logic: Logic
    converted: Logic  # the reference that it follows
    bans: Bans  # with the twins of the reference's banned kernels, which may have other ids


def derive(
    derivation: Derivation,
    following: Following | None,
    load: Callable[[LogicFile], Logic],
    bans: Bans = _NO_BANS,
    banned_in_reference: Hits | None = None,
) -> Derived | None:
    """Derives a member, unless it has tuning of its own. Raises `RefusedError` where that would not be safe.

    `load` reads a reference, so that a caller can keep one for its other members.
    """
    path, old, converted = derivation.path, None, None
    if following:
        follower = _as_follower(derivation, load(following.reference), following.member, bans, banned_in_reference)
        if follower is None:
            return None
        bans = follower.bans
        old = take_out(follower.logic, bans, path)
        if following.reference == derivation.reference:
            converted = follower.converted
    converted = converted or derivation.convert(load(derivation.reference))
    return Derived(take_out(converted, bans, path), old)


def followers_with_twins(
    tree: Sequence[LogicFile], bans: Sequence[Ban], banned: Mapping[str, Hits]
) -> Iterator[tuple[LogicFile, Bans]]:
    """The members that follow a file with `banned` kernels and still have a twin of one, each with its bans."""
    for derivation in derivations(tree, banned, ConvertSettings(), []):
        if member := derivation.existing:
            own = Bans.for_file(bans, member.path, member.header.architecture)
            reference = derivation.reference
            follower = _as_follower(derivation, reference.load(), member, own, banned[reference.path])
            if follower and not follower.bans.known.keys() <= banned.get(member.path, {}).keys():
                yield member, follower.bans


def _as_follower(
    derivation: Derivation, reference: Logic, member: LogicFile, bans: Bans, banned: Hits | None
) -> _Follower | None:
    """The member as a follower, or None if it has tuning of its own. A ban alone does not set it apart."""
    try:
        converted = derivation.convert(reference)
    except RefusedError:
        return None
    logic = member.load()
    without_banned = (take_out(each, bans, derivation.path).logic for each in (converted, logic))
    if not (same_tuning(converted, logic) or (bans and same_tuning(*without_banned))):
        return None
    if banned:
        pairs = zip(kernels_of(reference), kernels_of(converted), strict=True)
        bans = bans.knowing({twin.id: banned[kernel.id] for kernel, twin in pairs if kernel.id in banned})
    return _Follower(logic, converted, bans)
