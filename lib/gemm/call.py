"""A GEMM call as the runtime sees it, and the form in which a library states a condition on one."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NotRequired, TypedDict

from tunemerge.gemm.datatypes import Dialect


class Predicate(TypedDict):
    """A condition on a call or its GPU."""

    type: str
    index: NotRequired[int]
    value: NotRequired[Any]


class Call(NamedTuple):
    """Everything about a call and its GPU, but the size."""

    architecture: str
    cu_count: int | None
    is_apu: bool
    chip_ids: tuple[str, ...]  # in hexadecimal; the last stands for them all
    metric: str
    fp16_alt: bool
    fp16_alt_round: bool
    problem: Mapping[str, Any]  # as the `problemType` of a library's record
    types: tuple[str, ...]  # as a library's `TypesEqual` predicate lists them
    element_bytes: tuple[float, float, float]  # of A, B and D
    tlu: tuple[bool, bool]  # for A and for B, whether the free index is the contiguous one
    bias_has_m_elements: bool = True  # or as many as its source needs: N for a gradient of B
    dialect: Dialect = "tensilelite"  # whose runtime is called
    workspace: int | None = None  # in bytes; None has no limit
    allows_atomics: bool | None = True  # None is not known
    alpha: float = 1
    beta: float = 1
    is_in_place: bool = False  # C and D are one matrix

    @property
    def chip(self) -> int | None:
        return int(self.chip_ids[-1], 16) if self.chip_ids else None

    @property
    def transposes(self) -> tuple[bool, bool]:
        return not self.tlu[0], self.tlu[1]

    def shapes(self, m: Any, n: Any, k: Any) -> tuple[tuple[Any, Any], ...]:
        """The shapes of A to D, each with its contiguous dimension first. The sides may be arrays."""
        return (m, k) if self.tlu[0] else (k, m), (n, k) if self.tlu[1] else (k, n), (m, n), (m, n)
