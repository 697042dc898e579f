"""The rule `publish`: gather the release's files, write the manifest, and move `current` in one step."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tunemerge.night.history import remember, remember_published
from tunemerge.night.job import say, take_over
from tunemerge.night.plan import Night, portable_settings
from tunemerge.night.state import GateResult
from tunemerge.release import manifest as release
from tunemerge.util.cache import code_digest, versions
from tunemerge.util.digests import File
from tunemerge.util.errors import InputError, describe_os_error
from tunemerge.util.files import file_digest

_MIN_CACHE_BYTES = 1 << 30


class ReleasePart(NamedTuple):
    """Files of the release, as an earlier rule left them."""

    place: str  # its folder in the release
    folder: str | Path
    listing: str


def publish(night: Night, verdict: GateResult, parts: Sequence[ReleasePart]) -> None:
    output = night.output
    night.cache.trim(max(_MIN_CACHE_BYTES, 2 * night.input_bytes))
    if verdict.word == release.STOPPED:
        reviewed = {name: file_digest(night.folder / name) for name in release.REVIEW_FILES}
        _manifest(night, verdict, night.folder, reviewed).save(night.folder)
        say(*verdict.headline, f"Report: {output.reject(night.folder) / 'reports' / 'report.html'}")
        raise InputError()  # the headline has said what is wrong
    draft = night.folder / "release"
    shutil.rmtree(draft, ignore_errors=True)
    digests: dict[str, str] = {}
    for place, folder, listing in parts:
        own = take_over(folder, listing, draft / place)
        digests |= {os.path.join(place, name): digest for name, digest in own.items()}
    _manifest(night, verdict, draft, digests).save(draft)
    remember(night)  # before `current` moves, since a night that is up to date is not run again
    notes = output.publish(draft, night.digest)
    try:
        remember_published(night)
    except OSError as error:  # the release is out, so the night has not failed
        notes.append(f"The history lacks tonight's record. {describe_os_error(error)}")
    notes += output.expire(night.digest, night.config.keep_releases, night.input_places())
    say(*verdict.headline, *(f"note: {note}" for note in notes))
    say(f"Report: {output.current / 'reports' / 'report.html'}")
    say(f"Release: {output.current} -> releases/{night.digest}")


def _manifest(night: Night, verdict: GateResult, draft: Path, outputs: Mapping[str, str]) -> release.Manifest:
    def listed(group: Sequence[File]) -> dict[str, str]:
        return {file.path: file.digest for file in group}

    inputs = {"base": listed(night.base), "partials": listed([partial.file for partial in night.partials])}
    inputs |= {name: listed(group) for name, group in night.other_inputs.items()}
    for edit in night.edits:
        inputs |= {edit.label: listed(edit.edited), f"{edit.label} since": listed(edit.since)}
    if night.custom_kernels.digest:
        inputs["custom_kernels"] = {"*.s": night.custom_kernels.digest}
    return release.Manifest(
        release=night.digest,
        verdict=verdict.word,
        totals=verdict.totals,
        code=code_digest(),
        versions=versions(),
        settings=portable_settings(night.config),
        base_commit=night.base_commit,
        inputs=inputs,
        outputs=dict(sorted(outputs.items())),
        sizes={path: os.path.getsize(os.path.join(draft, path)) for path in sorted(outputs)},
    )
