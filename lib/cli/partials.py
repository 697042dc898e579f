"""The partial results that a command is given, and the settings by which they are merged."""

import os
from argparse import Namespace
from collections.abc import Collection, Sequence

from tunemerge.cli.messages import tell
from tunemerge.logic import tree
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.source import Incoming, SourceSettings
from tunemerge.night.sources import Sources
from tunemerge.util.errors import Faults, InputError


def merge_settings(args: Namespace) -> MergeSettings:
    """The settings from the options that `add_merge_options` gives."""
    return MergeSettings(
        policy="forced" if args.force_merge else "winner",
        min_gain=args.min_gain,
        unproven=args.unproven,
        reuse_within=args.reuse_within,
    )


def options_for_partials(args: Namespace) -> dict[str, object]:
    """The options that mean something only for logic from a tuning run, each with whether it is given."""
    return {
        "--reuse-within": args.reuse_within,
        "--unproven": args.unproven == "keep",
        "--kind": args.kind,
        "--efficiency-scale": args.efficiency_scale,
        "--apu": args.apu is not None,
        "--chip-ids": args.chip_ids,
        "--custom-kernels": args.custom_kernels,
    }


def source_settings(args: Namespace) -> SourceSettings:
    settings = SourceSettings(
        cu_count=args.cu_count,
        apu=args.apu,
        chip_ids=args.chip_ids,
        kind=args.kind,
        efficiency_scale=args.efficiency_scale,
    )
    if wrong := settings.faults():
        raise InputError(*wrong)
    return settings


def read_partials(
    patterns: Sequence[str],
    sources: Sources,
    settings: SourceSettings,
    fatal: Faults,
    bad_input: Faults,
    otherwise_busy: Collection[int] = (),
    unknown: tree.UnknownKinds | None = None,
) -> list[Incoming]:
    """`sources` is what the patterns matched. Tells of each that brings nothing, unless it is `otherwise_busy`."""
    known_faults = len(bad_input.messages)
    incoming = []
    for file in tree.scan_files({found.label: found.location for found in sources.files}, bad_input, unknown=unknown):
        with bad_input.collect():
            incoming.append(Incoming.of(file, settings))
    tell("note", sources.notes)
    tell("note", settings.without_effect([each.file.header for each in incoming]))
    if not fatal.messages and len(bad_input.messages) == known_faults:
        labels = {*(each.file.path for each in incoming), *(unknown or ())}
        busy = {*otherwise_busy, *(found.source for found in sources.files if found.label in labels)}
        empty = [source for number, source in enumerate(patterns) if number not in busy]
        if not busy and all(map(os.path.isfile, patterns)):
            raise InputError(f"{patterns[0]}: is not a logic file. Give a file from a 3_LibraryLogic folder.")
        tell("note", (f"{source}: matches nothing to merge; it holds no logic files of its own." for source in empty))
    return incoming
