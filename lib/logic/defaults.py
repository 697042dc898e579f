"""The values that upstream gives to absent keys. The tables are in defaults.json."""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from tunemerge.logic.model import Dialect
from tunemerge.util.frozen import FrozenMap, freeze


@cache
def table(name: str) -> FrozenMap:
    tables: Any = msgspec.json.decode(Path(__file__).with_name("defaults.json").read_bytes())
    frozen: FrozenMap = freeze(tables[name])
    return frozen


@cache
def solution_defaults(dialect: Dialect) -> FrozenMap:
    """For TensileLite these are the defaults of ROCm 6.4, and of 2026 for the keys that came since."""
    if dialect == "tensile":
        return table("tensile")
    return FrozenMap(table("tensilelite-since-6.4") | table("tensilelite-6.4"))


@cache
def problem_defaults(dialect: Dialect) -> FrozenMap:
    """Without the data types, whose defaults follow from one another."""
    return FrozenMap(table("problem") | table(f"problem-{dialect}"))
