"""A typed view of a solution's record in a library."""

from typing import Any

from msgspec import Raw, Struct
from msgspec.msgpack import Decoder

from tunemerge.util.packing import pack

_EMPTY_MAP = Raw(pack({}))


class SizeMapping(Struct, frozen=True, rename="camel"):
    """The launch settings that a solution's tile, time and workspace depend on."""

    macro_tile: tuple[int, ...] = (1, 1, 1)
    depth_u: int = 1
    global_split_u: int = 1
    stream_k: int = 0
    tile_processing_strategy: str = ""  # in place of `stream_k`, since 2026
    stream_k_atomic: int = 0
    workspace_size_per_elem_c: int = 0
    workspace_size_per_elem_bias: int = 0


class _PackedPredicate(Struct):
    type: str
    value: Raw = Raw()


_decode_map = Decoder(dict[str, Any]).decode
_decode_mapping = Decoder(SizeMapping).decode
_decode_predicate = Decoder(_PackedPredicate).decode
_decode_members = Decoder(list[Raw]).decode


class RecordView(Struct, rename="camel"):
    """A solution's record, whose costly fields stay packed until a method decodes them.

    Any field may be absent, so that a damaged library can still be checked. A method raises `ValueError` where its own
    field is not sound, which `reader.well_formed` puts into words.
    """

    index: int = -1
    name: str = ""
    library_logic_index: Any = None  # the SolutionIndex in its logic, where the release keeps that
    problem_type: Raw = Raw()
    hardware_predicate: Raw = Raw()
    problem_predicate: Raw = Raw()
    task_predicate: Raw = _EMPTY_MAP
    size_mapping: Raw = _EMPTY_MAP

    def settings(self) -> dict[str, Any]:
        """The whole size mapping, as it is written."""
        return _decode_map(self.size_mapping)

    def mapping(self) -> SizeMapping:
        return _decode_mapping(self.size_mapping)

    def problem_conditions(self) -> list[bytes]:
        """The packed predicates that must all hold for a problem. Equal ones have equal bytes."""
        whole = _decode_predicate(self.problem_predicate)
        return list(map(bytes, _decode_members(whole.value) if whole.type == "And" else [self.problem_predicate]))

    def checks_workspace(self) -> bool:
        """Whether its task predicate asks that its buffers fit the workspace."""
        task = _decode_map(self.task_predicate)
        members = task["value"] if task.get("type") == "And" else [task]
        return any(member.get("type") == "WorkspaceCheck" for member in members)
