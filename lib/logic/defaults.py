"""The values that upstream gives to absent keys. The tables are in defaults.json."""

from functools import cache
from pathlib import Path

from tunemerge.gemm.datatypes import Dialect
from tunemerge.util.frozen import FrozenMap, frozen_table


@cache
def table(name: str) -> FrozenMap:
    return frozen_table(Path(__file__).with_name("defaults.json"), name)


@cache
def solution_defaults(dialect: Dialect) -> FrozenMap:
    """For TensileLite these are the defaults of ROCm 6.4, and of 2026 for the keys that came since."""
    if dialect == "tensile":
        return table("tensile")
    return FrozenMap(table("tensilelite-since-6.4") | table("tensilelite-6.4"))
