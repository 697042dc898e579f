"""What each ROCm runtime expects of a solution and of a library."""

from collections.abc import Mapping
from functools import cache

from tunemerge.gemm import datatypes
from tunemerge.gemm.problem import TYPE_KEYS, resolve
from tunemerge.logic.model import Header
from tunemerge.targets.base import Target
from tunemerge.util.errors import InputError

_ONLY_IN_2026 = frozenset({"Range", "Prediction", "MLPClassification"})


@cache
def all_targets() -> dict[str, Target]:
    from tunemerge.targets.tensile.v4_43 import Tensile
    from tunemerge.targets.tensilelite.v6_4 import TensileLite
    from tunemerge.targets.tensilelite.v2026 import TensileLite2026

    return {target.name: target for target in (Tensile(), TensileLite(), TensileLite2026())}


def choose_target(name: str, headers: Mapping[str, Header]) -> Target:
    """The named target, or for `auto` the one that the files (path -> header) were written for."""
    examples = {header.dialect: path for path, header in reversed(list(headers.items()))}
    if len(examples) > 1:
        raise InputError(
            f"{examples['tensile']} is rocBLAS (Tensile) logic and {examples['tensilelite']} is hipBLASLt "
            "(TensileLite) logic. One library cannot hold both: keep them in separate trees."
        )
    if name == "auto":
        is_new = any(map(is_from_2026, headers.values()))
        name = "tensile-4.43" if "tensilelite" not in examples else "tensilelite-2026" if is_new else "tensilelite-6.4"
    target = all_targets()[name]
    for dialect, path in examples.items():
        if dialect != target.dialect:
            raise InputError(f"{path}: is {dialect} logic, which the target {name} cannot hold. Use the target auto.")
    return target


def is_from_2026(header: Header) -> bool:
    if header.dialect == "tensile":
        return False
    if header.format == "dict" or header.kind in _ONLY_IN_2026 or header.chip_ids or not header.version.startswith("4"):
        return True
    problem = resolve(header.problem, header.dialect)
    return any(problem[key] >= len(datatypes.TENSILELITE_6_4) for key in TYPE_KEYS if key in header.problem)
