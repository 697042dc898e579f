"""What a ban in a reference means for the members that follow it."""

from tunemerge.families.convert import RefusedError
from tunemerge.families.derive import Derivation, same_tuning
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Logic
from tunemerge.merging.bans import Bans, Hits, take_out


def bans_of_follower(derivation: Derivation, reference: Logic, banned: Hits, member: Logic, bans: Bans) -> Bans | None:
    """The member's `bans`, with the twins of the kernels that are `banned` in the reference. They may have other ids.

    None if the member has tuning of its own. It still follows where a ban is all that sets it apart.
    """
    try:
        converted = derivation.convert(reference)
    except RefusedError:
        return None
    without_banned = (take_out(each, bans, derivation.path)[0] for each in (converted, member))
    if not (same_tuning(converted, member) or same_tuning(*without_banned)):
        return None
    pairs = zip(kernels_of(reference), kernels_of(converted), strict=True) if banned else ()
    return bans.knowing({twin.id: banned[kernel.id] for kernel, twin in pairs if kernel.id in banned})
