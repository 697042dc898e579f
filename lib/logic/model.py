"""The records that everything outside this package works on.

Values inside `problem` and `params` are frozen: lists are tuples and mappings are `FrozenMap`s.
Make a changed copy of a record with `msgspec.structs.replace`. For a solution, `edit.edit_solution` is faster.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from tunemerge.gemm import hardware
from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import MAX_NUMBER, NO_BOUND
from tunemerge.logic.text.layout import Document
from tunemerge.util.frozen import EMPTY, FrozenMap, LazyMap, freeze

Format = Literal["list", "dict"]
# Decoding checks these bounds at no cost, where a pass over all rows would slow loading.
_Bounded = Annotated[int, Meta(ge=NO_BOUND, le=MAX_NUMBER)]

DEFAULT_METRIC = "DeviceEfficiency"


class Header(Struct, frozen=True, kw_only=True):
    """Everything in a logic file but its solutions and rows."""

    dialect: Dialect
    format: Format = "list"
    version: str
    schedule: str
    architecture: str  # gfx942, or fallback
    cu_count: int | None = None
    is_apu: bool | None = None
    quoted_architecture: str | None = None  # the text, where a mapping was saved as one string
    devices: tuple[str, ...] = ()
    problem: FrozenMap  # as written; `problem.resolve` fills in the defaults
    index_order: tuple[int, ...] | None = (2, 3, 0, 1)
    kind: Kind
    metric: str = DEFAULT_METRIC
    fp16_alt: bool = False
    fp16_alt_round: bool = False
    uses_kd_tree: bool = False  # the runtime searches the grid through a k-d tree

    def __post_init__(self) -> None:
        for name in ("devices", "problem", "index_order"):
            force_setattr(self, name, freeze(getattr(self, name)))
        force_setattr(self, "kind", Kind(self.kind))  # a user of the API may give the word

    @property
    def chip_ids(self) -> tuple[str, ...]:
        return hardware.chip_ids(self.architecture, self.devices)

    @property
    def real_chips(self) -> tuple[str, ...]:
        """The chip ids, less the placeholders that tuning runs write and the runtime never sees."""
        return tuple(chip for chip in self.chip_ids if chip in hardware.REAL_CHIP_IDS)

    @property
    def revision(self) -> str:
        """The architecture with its silicon revision, such as gfx1250v0, which only the schedule's name states."""
        return hardware.without_revision(self.architecture) + hardware.revision(self.architecture, self.schedule)

    @property
    def size_length(self) -> int:
        """How many numbers of a row's size the runtime reads. Any others are leading dimensions."""
        return 8 if self.kind == Kind.RANGE else int(self.problem.get("TotalIndices", 4))


class SolutionText(Struct, frozen=True, eq=False):
    """A solution's YAML, with what it means. It outlives a `replace`, so its user must check that it still applies."""

    params: Mapping[str, Any]
    defaults: FrozenMap  # the DefaultSolution that the text leaves keys to
    text: str | None  # after the item's dash; None has it written anew
    indent: int  # the dash's column
    heading: str = ""  # the comment lines above the dash


class Solution(Struct, frozen=True, eq=False):
    """One kernel with its launch settings."""

    params: Mapping[str, Any]  # with the file's DefaultSolution filled in, but not the program's defaults
    written: SolutionText | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.params, (FrozenMap, LazyMap)):
            force_setattr(self, "params", freeze(self.params))

    @property
    def text(self) -> str | None:
        """The YAML of these very parameters, if there is any."""
        written = self.written
        return written.text if written and written.params is self.params else None

    @property
    def name(self) -> str:
        return str(self.params.get("CustomKernelName") or self.params.get("SolutionNameMin") or "")


class Row(Struct, frozen=True, array_like=True, gc=False, forbid_unknown_fields=True):
    size: tuple[_Bounded, ...]  # M, N, batch, K, then perhaps four leading dimensions
    position: int  # in the list of solutions; never a SolutionIndex
    efficiency: _Bounded | float


class Logic(Struct, frozen=True, kw_only=True, eq=False):
    header: Header
    solutions: tuple[Solution, ...] = ()
    rows: tuple[Row, ...] = ()
    range_rules: Any = None  # the retired range logic: nested [bound, position or more rules]
    tile_selection: tuple[int, ...] = ()  # positions
    model: Any = None  # the `Library` block of a decision tree or a classifier, as written
    defaults: FrozenMap = EMPTY  # the file's DefaultSolution
    path: str = "<logic>"  # for messages
    origin: "Origin | None" = None

    def __post_init__(self) -> None:
        for name in ("solutions", "rows"):
            force_setattr(self, name, tuple(getattr(self, name)))
        for name in ("tile_selection", "model", "defaults"):
            force_setattr(self, name, freeze(getattr(self, name)))
        if type(self.range_rules) is list:
            force_setattr(self, "range_rules", freeze(self.range_rules))

    def __repr__(self) -> str:
        return f"<Logic {self.path}: {len(self.solutions)} solutions, {len(self.rows)} rows>"


class Origin(Struct, frozen=True, eq=False):
    """What was read, so that saving can keep the text of whatever did not change."""

    document: Document
    fields: Mapping[Any, Any]  # top-level values, without the solutions and rows
    logic: Logic
    regular: bool  # false with anchors or an unusual layout, where pieces of text do not stand alone
    is_json: bool = False


def is_measured(efficiency: float) -> bool:
    return 0 < efficiency < math.inf
