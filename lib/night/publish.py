"""The publish stage: copy the logic, write the manifest, and move `current` in one step."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from tunemerge import files, release
from tunemerge.cache import code_digest
from tunemerge.errors import Faults
from tunemerge.night.compile import Linked
from tunemerge.night.plan import Night, portable_settings, versions
from tunemerge.night.report import Verdict
from tunemerge.tree import File

_MIN_CACHE_BYTES = 1 << 30


class Outcome(Struct):
    is_published: bool
    lines: list[str]  # for the terminal


def copy_logic(night: Night, tree: Iterable[File]) -> list[str]:
    """Returns faults. Each copy is checked against its digest, so a release never mixes two versions of an input."""
    faults = Faults()
    for file in tree:
        with faults.collect():
            target = night.draft / "logic" / file.path
            target.parent.mkdir(parents=True, exist_ok=True)
            file.copy_to(target)
    return faults.messages


def publish(night: Night, verdict: Verdict, copy_faults: list[str], links: Sequence[Linked]) -> Outcome:
    output = Path(night.config.output)
    shutil.rmtree(output / "rejected", ignore_errors=True)
    faults = [*verdict.faults, *copy_faults, *(fault for each in links for fault in each.faults)]
    if faults := list(dict.fromkeys(faults or copy_logic(night, verdict.changed_files))):
        outcome = Outcome(False, [*(f"error: {fault}" for fault in faults), "Nothing was published."])
    elif verdict.failed_gates:
        (output / "rejected").mkdir()
        for name in ("reports", "changes.patch"):
            (night.draft / name).rename(output / "rejected" / name)
        outcome = Outcome(False, [*verdict.headline, f"Report: {output / 'rejected/reports/report.html'}"])
    else:
        outputs = {f"logic/{file.path}": file.digest for file in (*night.base, *verdict.changed_files)}
        outputs |= {f"library/{path}": digest for each in links for path, digest in each.digests.items()}
        _write_manifest(night, outputs)
        _make_current(night, output)
        outcome = Outcome(True, [*verdict.headline, f"Release: {output / 'current'} -> releases/{night.digest}"])
    shutil.rmtree(night.draft, ignore_errors=True)
    if outcome.is_published:  # otherwise the messages may name files in it
        shutil.rmtree(night.folder / "files", ignore_errors=True)
    night.cache.trim(max(_MIN_CACHE_BYTES, 2 * night.input_bytes))
    return outcome


def _write_manifest(night: Night, known: Mapping[str, str]) -> None:
    def listed(group: Sequence[File]) -> dict[str, str]:
        return {file.path: file.digest for file in group}

    for name in ("logic", "library"):
        (night.draft / name).mkdir(exist_ok=True)
    written = files.list_files(night.draft, skip=lambda name: False)
    inputs = {"base": listed(night.base), "partials": listed([file for file, _ in night.partials])}
    inputs |= {name: listed(group) for name, group in night.other_inputs.items()}
    inputs |= {"custom_kernels": {"*.s": night.custom_kernels.digest}} if night.custom_kernels.digest else {}
    outputs = {path: known.get(path) or files.file_digest(written[path]) for path in sorted({*written, *known})}
    manifest = release.Manifest(
        release=night.digest,
        code=code_digest(),
        versions=versions(),
        settings=portable_settings(night.config),
        inputs=inputs,
        outputs=outputs,
        sizes={path: os.path.getsize(night.draft / path) for path in outputs},
    )
    manifest.save(night.draft)


def _make_current(night: Night, output: Path) -> None:
    releases = output / "releases"
    releases.mkdir(exist_ok=True)
    place = releases / night.digest
    if place.exists() and release.faults_of(place):
        place.rename(night.folder / "damaged")
    if not place.exists():
        night.draft.rename(place)
    os.utime(place)  # its mtime is its age, as `keep_releases` counts it
    link = night.folder / "current"
    link.symlink_to(Path("releases", night.digest))
    link.replace(output / "current")
    inputs = [
        Path(file.location).resolve() for group in (night.base, *night.other_inputs.values()) for file in group[:1]
    ]
    others = sorted((each for each in releases.iterdir() if each != place), key=lambda each: -each.stat().st_mtime_ns)
    for old in [each for each in others if (each / release.MANIFEST).exists()][night.config.keep_releases - 1 :]:
        if not any(path.is_relative_to(old.resolve()) for path in inputs):
            # Renamed first, so that releases/ never holds a part of one.
            shutil.rmtree(old.rename(night.folder / f"expired-{old.name}"), ignore_errors=True)
