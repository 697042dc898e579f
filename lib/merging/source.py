"""What a source states about its partials, where their headers fail to say it."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from tunemerge.gemm.hardware import device_name
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.logic.model import Header
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.evidence import Policy
from tunemerge.util.errors import InputError

# The setting that states each field of a header.
SETTING_FOR = {"cu_count": "cu_count", "is_apu": "apu", "chip_ids": "chip_ids"}


class SourceSettings(Struct, frozen=True, kw_only=True):
    """What the headers of a source's partials fail to say. `any` states that they are for no particular hardware."""

    cu_count: Annotated[int, Meta(gt=0)] | Literal["any"] | None = None
    apu: bool | Literal["any"] | None = None
    chip_ids: tuple[str, ...] | None = None
    kind: Literal["Equality", "GridBased", "Euclidean"] | None = None
    efficiency_scale: Annotated[float, Meta(gt=0, le=1e30)] | None = None
    policy: Policy | None = None

    def apply(self, file: LogicFile) -> Header:
        header = file.header
        for field, stated in (("cu_count", self.cu_count), ("is_apu", self.apu)):
            value, own = None if stated == "any" else stated, getattr(header, field)
            if stated is not None and own not in (None, value):
                raise InputError(
                    f"{file.location}: its header has {SETTING_FOR[field]} {own}, but its source states {stated}. "
                    "Correct the setting, or give the file a source of its own."
                )
            if stated is not None:
                header = replace(header, **{field: value})
        if self.chip_ids is not None and header.chip_ids:
            header = replace(header, devices=tuple(map(device_name, self.chip_ids)))
        if self.kind and header.kind in TABLE_KINDS and header.kind != Kind.RANGE:
            header = replace(header, kind=Kind(self.kind))
        return header

    def without_effect(self, headers: Sequence[Header]) -> list[str]:
        """A sentence on each setting that applies to none of a source's partials."""
        notes = []
        if headers and self.chip_ids is not None and not any(header.chip_ids for header in headers):
            notes.append("chip_ids has no effect, since the runtime does not select these partials by chip id.")
        if headers and self.kind and not any(header.kind == self.kind for header in headers):
            notes.append(f"kind has no effect, since these partials are {headers[0].kind} logic.")
        return notes


class Incoming(Struct, frozen=True):
    """A partial on disk. Its file has the header that its source's settings give it."""

    file: LogicFile
    settings: SourceSettings

    @classmethod
    def of(cls, file: LogicFile, settings: SourceSettings) -> "Incoming":
        return cls(replace(file, header=settings.apply(file)), settings)
