"""What `auto` can tell of the runtime that a library is to be written for."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tunemerge.logic.model import Header
from tunemerge.targets.base import Target
from tunemerge.targets.names import AUTO
from tunemerge.targets.registry import choose_target, targets_of
from tunemerge.util import files

_COMMENT = re.compile(r"#.*")
_PROJECT = re.compile(r"\bproject\s*\(\s*hipblaslt[\s)]", re.IGNORECASE)
# ROCm/hipBLASLt sets the first variable, and rocm-libraries the second. CMake's own way is the third.
_VERSION = re.compile(
    r"\b(?:set\s*\(\s*(?:VERSION_STRING|HIPBLASLT_PROJECT_VERSION)|project\s*\(\s*hipblaslt\s[^)]*?\bVERSION)"
    r'\s+"?(\d{1,4}(?:\.\d{1,4}){1,3})',
    re.IGNORECASE,
)
_NAME_ONE = "with --target, or with compile.target in the config"


def checkout_version(logic: str | Path) -> str | None:
    """Such as 1.1.0, from the nearest CMakeLists.txt of the project hipblaslt. None outside a checkout."""
    place = Path(logic).resolve()
    for folder in (place, *place.parents):
        path = folder / "CMakeLists.txt"
        if os.path.isfile(path) and os.access(path, os.R_OK):
            # It may be any project's file, in any encoding.
            text = _COMMENT.sub("", files.read_bytes(path).decode("latin-1"))
            if _PROJECT.search(text):
                found = _VERSION.search(text)
                return found[1] if found else None
    return None


class TargetChoice(NamedTuple):
    """With a question, the target only serves to build in memory, where any target that knows the logic will do."""

    target: Target
    question: str | None = None  # why no library may be written until the user names the target
    warning: str | None = None  # the logic is all the evidence, and other releases can build it too


def weigh_evidence(name: str, headers: Mapping[str, Header], checkout_version: str | None) -> TargetChoice:
    """The target for these files (path -> header), which may lie in a hipBLASLt checkout of this version."""
    by_logic = choose_target(name, headers)
    candidates = targets_of(by_logic.dialect)
    if name != AUTO or len(candidates) == 1:
        return TargetChoice(by_logic)
    possible = [target for target in candidates if all(map(target.knows, headers.values()))]
    if checkout_version:
        return _by_checkout(checkout_version, by_logic, possible, headers)
    if len(possible) == 1:
        return TargetChoice(by_logic)
    if by_logic is candidates[0]:
        return TargetChoice(
            by_logic,
            warning=f"The target is {by_logic.name}, since the logic shows no sign of a later release and "
            "lies in no hipBLASLt checkout. The runtime of a later release crashes on this library: for that, "
            f"choose {_offer(possible[1:])} {_NAME_ONE}.",
        )
    return TargetChoice(
        by_logic,
        question=f"{_first_unknown(candidates[0], headers)}: is logic from after {candidates[0].releases}, and lies in "
        "no hipBLASLt checkout that tells the release. A runtime crashes on a library for another one. "
        f"Choose {_offer(possible)} {_NAME_ONE}.",
    )


def _by_checkout(version: str, by_logic: Target, possible: list[Target], headers: Mapping[str, Header]) -> TargetChoice:
    numbers = tuple(map(int, version.split(".")))
    own = next((target for target in targets_of(by_logic.dialect) if target.is_for_checkout(numbers)), None)
    if own and own in possible:
        doubt = (
            f"The target is {own.name}, but a checkout's version, here {version}, no longer tells the format: one "
            "version spans releases whose records differ, and a runtime may crash on a library for another. "
            f"Fit the installed library with --fit or compile.fit, or confirm the target {_NAME_ONE}."
        )
        return TargetChoice(own, warning=doubt if own.is_one_of_many_formats else None)
    if own:
        return TargetChoice(
            by_logic,
            question=f"{_first_unknown(own, headers)}: is logic from after {own.releases}, but lies in a checkout of "
            f"hipBLASLt {version}. Choose {_offer([own, *possible])} {_NAME_ONE}.",
        )
    return TargetChoice(
        by_logic,
        question=f"The logic lies in a checkout of hipBLASLt {version}, for which there is no target, and its runtime "
        "may crash on a library for another release. Fit the installed library with --fit or compile.fit, "
        f"or choose {_offer(possible)} {_NAME_ONE}.",
    )


def _first_unknown(target: Target, headers: Mapping[str, Header]) -> str:
    return next(path for path, header in headers.items() if not target.knows(header))


def _offer(targets: list[Target]) -> str:
    return " or ".join(f"{target.name} ({target.releases})" for target in targets)
