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
    """The defaults of a solution's parameters.

    For TensileLite, each key has the default of the oldest target that knows it.
    """
    if dialect == "tensile":
        return table("tensile")
    return FrozenMap(table("tensilelite-added") | table("tensilelite"))
