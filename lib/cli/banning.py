"""What `prune --ban` does besides taking the kernels out."""

import re
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from tunemerge.families.derive import ConvertSettings, bans_of_follower, derivations
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.bans import Ban, Bans, Hits, is_kernel_id, parameter_value
from tunemerge.merging.neighbours import Surroundings
from tunemerge.review.records import Aftermath
from tunemerge.review.successors import Loss, aftermath
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_for
from tunemerge.util.cache import Cache
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.parallel import run_each

_NEXT_PARAMETER = re.compile(r"[,;\s]+(?=\w+\s*=)")


def read_ban(text: str, args: Namespace) -> Ban:
    make = partial(Ban, reason=text, file=args.ban_file, architecture=args.ban_architecture)
    if is_kernel_id(text):
        return make(kernel=text)
    if text.strip() and "=" not in text:
        return make(name=text.strip())
    pairs = [[word.strip() for word in part.split("=")] for part in _NEXT_PARAMETER.split(text.strip())]
    if not all(len(pair) == 2 and all(pair) for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise InputError(
            f"--ban {text!r} is not understood. Write an id, a name pattern, or values such as DepthU=32,StaggerU=0."
        )
    return make(where={key: parameter_value(value) for key, value in pairs})


def followers(
    tree: Sequence[LogicFile], bans: Sequence[Ban], banned: Mapping[str, Hits]
) -> Iterator[tuple[LogicFile, Bans]]:
    """The family members that follow a file with `banned` kernels, and that still have a twin of one."""
    for derivation in derivations(tree, banned, ConvertSettings(), []):
        if member := derivation.existing:
            own = Bans.for_file(bans, member.path, member.header.architecture)
            reference = derivation.reference
            found = bans_of_follower(derivation, reference.load(), banned[reference.path], member.load(), own)
            if found and not found.known.keys() <= banned.get(member.path, {}).keys():
                yield member, found


def aftermaths(
    losses: Sequence[Loss], before: Sequence[LogicFile], after: Sequence[LogicFile], root: str, faults: Faults
) -> list[Aftermath]:
    work = partial(_aftermath, before, after, CustomKernels.find(None, root), Cache.for_commands())
    weight = sum(loss.file.size for loss in losses)
    return [result for _, result in run_each(work, losses, weight, "selecting", faults)]


def _aftermath(
    before: Sequence[LogicFile], after: Sequence[LogicFile], custom_kernels: CustomKernels, cache: Cache, loss: Loss
) -> Aftermath:
    target = target_for(*(file.header for file in before if file.header.dialect == loss.file.header.dialect))
    old, new = (Surroundings(target.name, custom_kernels, tree) for tree in (before, after))
    return aftermath(loss, old, new, [], cache)
