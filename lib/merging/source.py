"""What a source states about its partials, where their headers fail to say it."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from tunemerge.gemm.hardware import FALLBACK_CHIP, REAL_CHIP_IDS, device_name, is_selected_by_chip, plain_chip_id
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.logic.model import Header
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.evidence import Policy
from tunemerge.merging.folders import folders_of
from tunemerge.util.errors import InputError

ANY = "any"
# The setting that states each field of a header.
SETTING_FOR = {"cu_count": "cu_count", "is_apu": "apu", "real_chips": "chip_ids"}


class SourceSettings(Struct, frozen=True, kw_only=True):
    """What the headers of a source's partials fail to say. `any` states that they are for no particular hardware."""

    cu_count: Annotated[int, Meta(gt=0)] | Literal["any"] | None = None
    apu: bool | Literal["any"] | None = None
    chip_ids: tuple[str, ...] | None = None
    kind: Literal["Equality", "GridBased", "Euclidean"] | None = None
    efficiency_scale: Annotated[float, Meta(gt=0, le=1e30)] | None = None
    policy: Policy | None = None

    @property
    def is_for_any_chip(self) -> bool:
        return [chip.lower() for chip in self.chip_ids or ()] == [ANY]

    def faults(self) -> list[str]:
        """What is wrong with the settings themselves, whatever the partials."""
        if self.chip_ids is None or self.is_for_any_chip:
            return []
        unknown = [chip for chip in self.chip_ids if plain_chip_id(chip) not in REAL_CHIP_IDS]
        if self.chip_ids and not unknown:
            return []
        fault = f"has {', '.join(unknown)}, which no gfx950 chip has" if unknown else "is empty"
        return [f"chip_ids {fault}. Write some of {', '.join(REAL_CHIP_IDS)}, or `any` alone."]

    def apply(self, file: LogicFile) -> Header:
        header = file.header
        for field, stated in (("cu_count", self.cu_count), ("is_apu", self.apu)):
            value, own = None if stated == ANY else stated, getattr(header, field)
            if stated is not None and own not in (None, value):
                raise InputError(
                    f"{file.location}: its header has {SETTING_FOR[field]} {own}, but its source states {stated}. "
                    "Correct the setting, or give the file a source of its own."
                )
            if stated is not None:
                header = replace(header, **{field: value})
        if self.chip_ids is not None and is_selected_by_chip(header.architecture):
            chips = (f"{FALLBACK_CHIP:x}",) if self.is_for_any_chip else self.chip_ids
            header = replace(header, devices=tuple(map(device_name, chips)))
        if self.kind and header.kind in TABLE_KINDS and header.kind != Kind.RANGE:
            header = replace(header, kind=Kind(self.kind))
        return header

    def without_effect(self, headers: Sequence[Header]) -> list[str]:
        """A sentence on each setting that applies to none of a source's partials."""
        notes = []
        by_chip = any(is_selected_by_chip(header.architecture) for header in headers)
        if headers and self.chip_ids is not None and not by_chip:
            notes.append("chip_ids has no effect, since the runtime does not select these partials by chip id.")
        if headers and self.kind and not any(header.kind == self.kind for header in headers):
            notes.append(f"kind has no effect, since these partials are {headers[0].kind} logic.")
        return notes


class Incoming(Struct, frozen=True):
    """A partial on disk. Its file has the header that its source's settings give it."""

    file: LogicFile
    settings: SourceSettings
    folders: tuple[str, ...] = ()  # those that its path ends in, as its source spells them

    @classmethod
    def of(cls, file: LogicFile, settings: SourceSettings, folders: tuple[str, ...] | None = None) -> "Incoming":
        folders = folders_of(file.location) if folders is None else folders
        return cls(replace(file, header=settings.apply(file)), settings, folders)
