"""The workflow's config. These records are its schema: config/config.schema.json is generated from them."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import asdict, replace

from tunemerge.edits.conflicts import OnConflict
from tunemerge.families.derive import ConvertSettings
from tunemerge.families.table import Family
from tunemerge.gemm.hardware import FALLBACK, plain_architecture
from tunemerge.merging.bans import Ban
from tunemerge.merging.evidence import Fraction, MergeSettings, Policy
from tunemerge.merging.holds import Hold
from tunemerge.merging.source import SourceSettings
from tunemerge.review.gates import Gates
from tunemerge.targets.base import Layout
from tunemerge.targets.names import AUTO, TARGET_CHOICES

if TYPE_CHECKING:
    TargetName = str
else:
    TargetName = Literal[TARGET_CHOICES]
PathText = Annotated[str, Meta(min_length=1)]
PruneScope = Literal["touched", "all", "none"]


class Source(SourceSettings, frozen=True, kw_only=True):
    path: PathText  # a folder, a file or a glob
    since: PathText | None = None  # what `path` is an edited copy of
    on_conflict: OnConflict = "stop"
    library: PathText | None = None  # the installed library whose indices its results name

    def faults(self) -> list[str]:
        stated = [
            name for name in SourceSettings.__struct_fields__ if name != "policy" and getattr(self, name) is not None
        ]
        stated += ["library"] if self.library else []
        faults = [f"{name} cannot go with `since`, whose files are taken as they are. Remove it." for name in stated]
        return faults if self.since else super().faults()


class CompileSettings(Struct, frozen=True, kw_only=True):
    target: TargetName = AUTO
    layout: Layout = "lazy"
    compress: bool | None = None  # None: as the target's own build does
    custom_kernels: PathText | None = None
    fit: PathText | None = None


class MergeOverride(Struct, frozen=True, kw_only=True):
    policy: Policy | UnsetType = UNSET
    min_gain: Fraction | UnsetType = UNSET
    trim: bool | UnsetType = UNSET
    keep_efficiency: bool | UnsetType = UNSET
    unproven: Literal["take", "keep"] | UnsetType = UNSET
    reuse_within: Fraction | UnsetType = UNSET


class ConvertOverride(Struct, frozen=True, kw_only=True):
    create: tuple[str, ...] | Literal["all"] | UnsetType = UNSET
    families: tuple[Family, ...] | UnsetType = UNSET


class Override(Struct, frozen=True, kw_only=True):
    merge: MergeOverride = MergeOverride()
    prune: PruneScope | None = None
    convert: ConvertOverride = ConvertOverride()


class Config(Struct, frozen=True, kw_only=True):
    base: PathText
    partials: tuple[PathText | Source, ...] = ()
    output: PathText = "results"
    architectures: Annotated[tuple[str, ...], Meta(min_length=1)] | Literal["all"] = "all"
    on_bad_input: Literal["stop", "skip"] = "stop"
    merge: MergeSettings = MergeSettings()
    prune: PruneScope = "touched"
    convert: ConvertSettings = ConvertSettings()
    compile: CompileSettings = CompileSettings()
    overrides: dict[str, Override] = {}
    workload: PathText | None = None
    gates: Gates = Gates()
    hold: tuple[Hold, ...] = ()
    ban: tuple[Ban, ...] = ()
    history: PathText | None = None  # a folder of remembered measurements
    keep_releases: Annotated[int, Meta(ge=1)] = 7

    @property
    def sources(self) -> list[Source]:
        return [each if isinstance(each, Source) else Source(path=each) for each in self.partials]

    @property
    def chosen_architectures(self) -> tuple[str, ...] | None:
        return None if self.architectures == "all" else tuple(sorted(set(map(plain_architecture, self.architectures))))

    def includes(self, architecture: str) -> bool:
        return self.architectures == "all" or architecture in (*(self.chosen_architectures or ()), FALLBACK)

    def variants(self) -> list["Config"]:
        """The config itself, and what it is for each architecture that has overrides."""
        return [self, *map(self.for_architecture, self.overrides)]

    def for_architecture(self, architecture: str) -> "Config":
        """The config with that architecture's overrides applied."""
        by_name = {plain_architecture(name): each for name, each in self.overrides.items()}
        own = by_name.get(plain_architecture(architecture))
        if own is None:
            return self
        merge, convert = replace(self.merge, **_stated(own.merge)), replace(self.convert, **_stated(own.convert))
        return replace(self, merge=merge, convert=convert, prune=own.prune or self.prune)


def _stated(override: Struct) -> dict[str, Any]:
    return {key: value for key, value in asdict(override).items() if value is not UNSET}
