"""The rule `reports`: join what was described and assessed, apply the gates, and write the reports and the patch."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from tunemerge.measurements.noise import Noise
from tunemerge.merging.bans import Ban, Hits
from tunemerge.merging.holds import Hold
from tunemerge.merging.ledger import Fitted
from tunemerge.merging.reuse import notes_on_reuse
from tunemerge.merging.runs import notes_on_gaps
from tunemerge.night.backlog import across_nights
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.rules.assess import Assessed
from tunemerge.night.rules.describe import Described
from tunemerge.night.state import Build, GateResult, Item
from tunemerge.release import manifest as release
from tunemerge.report.write import write_reports
from tunemerge.review.gates import failed_gates
from tunemerge.review.records import BanEffect, Review
from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.wording import counted

_DIGITS_SHOWN = 12
_STILL_SHIPS = "A row that the base already has still ships; to take its kernel out, use `ban`."


def report(
    night: Night,
    build: Build,
    descriptions: Sequence[Described],
    assessments: Sequence[Assessed],
    fitted: list[Fitted] | None,
) -> GateResult:
    """Writes reports/ and the patch into the night's folder."""
    remarks = build.remarks
    renames = sorted({reason for each in assessments for reason in each.renames})
    missing_kernels = sorted({reason for each in assessments for reason in each.missing_kernels})
    aftermaths = {aftermath.path: aftermath for each in assessments for aftermath in each.aftermaths}
    notes = [  # first, since they may unpack the ledger too, and two copies of a long one take much memory
        *_notes_on_benchmark_data(night, build.items),
        *remarks.notes,
        *sorted({note for each in assessments for note in each.notes}),
    ]
    ledgers = {item.path: item.take_entries() for item in build.items}
    ledgers |= {path: aftermath.applied_to(ledgers[path]) for path, aftermath in aftermaths.items()}
    changes = [replace(change, entries=ledgers[change.path]) for each in descriptions for change in each.changes]
    bans = [_ban_effect(number, ban, build.items) for number, ban in enumerate(night.config.ban)]
    review = Review(
        changes=sorted(changes, key=lambda change: change.path),
        bans=bans,
        settled_conflicts=remarks.settled_conflicts,
        base_commit=str(night.base_commit or ""),
        skipped=remarks.left_out + remarks.bad_input,
        notes=notes,
        findings=sorted(
            (finding for each in descriptions for finding in each.findings),
            key=lambda each: (each.path, each.code, each.message),
        ),
        impacts=sorted((impact for each in assessments for impact in each.impacts), key=lambda impact: impact.paths),
        coverage=[gpu for each in assessments for gpu in each.coverage] if night.config.workload else None,
        noise=Noise.joined([item.noise for item in build.items]),
        max_loss=night.config.gates.max_loss,
        rebuild_reasons=None if night.config.compile.fit else renames + missing_kernels,
        fitted=fitted,
        library_for=build.compiler.library_for if build.compiler else None,
    )
    review.skipped_rows = _rows_in(night, review.skipped_inputs)
    stranding = filter(None, (aftermaths[path].failure() for path in sorted(aftermaths)))
    review.failed_gates = [*remarks.open_conflicts, *stranding, *failed_gates(review, night.config.gates)]
    review.title = f"{'Rejected release' if review.failed_gates else 'Release'} {night.digest}, on {_base_name(night)}"
    of_flags = {path: text for impact in review.impacts for path, text in impact.contested.items()}
    for item in build.items:
        item.add_contested(of_flags.get(item.path, ""))
    review.nights = across_nights(night, build, review)
    review.notes[:0] = _notes_on_unused_holds(night, build.items)  # a hold may cover a row of an earlier night
    verdict, headline = write_reports(review, night.folder / "reports")
    contested = {item.path: item.contested for item in build.items if item.contested}
    files.write_atomically(night.folder / release.CONTESTED, msgspec.json.encode(contested) + b"\n")
    patches = {path: location for each in descriptions for path, location in each.patches.items()}
    (night.folder / release.PATCH).unlink(missing_ok=True)  # a release may share the old one
    with open(night.folder / release.PATCH, "wb") as joined:
        for path in sorted(patches):
            with open(patches[path], "rb") as patch:
                shutil.copyfileobj(patch, joined)
    say(*headline)
    return GateResult(verdict.word, verdict.totals, headline)


def _rows_in(night: Night, paths: set[str]) -> dict[str, int]:
    """The number of rows in each of these partials that can be read."""
    rows = {}
    for file in (each.file for each in night.partials if each.file.path in paths):
        with suppress(InputError):
            if partial := night.identify(file):
                rows[file.path] = len(partial.load(night.cache).rows)
    return rows


def _notes_on_unused_holds(night: Night, items: Sequence[Item]) -> Iterator[str]:
    used = {number for item in items for number in item.holds_used}
    for number, hold in enumerate(night.config.hold):
        if number not in used:
            yield f"Hold {number + 1} ({_spell_hold(hold)}) matches nothing: no incoming row fits it. {_STILL_SHIPS}"


def _notes_on_benchmark_data(night: Night, items: Sequence[Item]) -> Iterator[str]:
    yield from notes_on_gaps(gap for item in items for gap in item.gaps)
    losses = (entry.given_up for item in items for entry in item.entries if entry.given_up is not None)
    yield from notes_on_reuse([each.merge for each in night.config.variants()], losses)


def _spell_hold(hold: Hold) -> str:
    given = {"size": hold.size and list(hold.size), "source": hold.source, "file": hold.file}
    given |= {"architecture": hold.architecture, "reason": " ".join(hold.reason.split())}
    return ", ".join(f"{key} {value}" for key, value in given.items() if value)


def _base_name(night: Night) -> str:
    """The base's commit or its content, since a release is the same wherever its base lies."""
    if commit := night.base_commit:
        return f"base commit {commit.id[:_DIGITS_SHOWN]}{' with local changes' if commit.is_modified else ''}"
    content = files.digest(msgspec.json.encode({file.path: file.digest for file in night.base}, order="sorted"))
    return f"base {content[:_DIGITS_SHOWN]} ({counted(len(night.base), 'file')})"


def _ban_effect(number: int, ban: Ban, items: Sequence[Item]) -> BanEffect:
    def own(hits: Hits) -> set[str]:
        return {kernel for kernel, numbers in hits.items() if number in numbers}

    return BanEffect(
        title=f"Ban {number + 1} ({ban}: {' '.join(ban.reason.split())})",
        kernels=sorted({kernel for item in items for kernel in own(item.banned) | own(item.banned_on_offer)}),
        files=[item.path for item in items if own(item.banned)],
        offered_for=[item.path for item in items if own(item.banned_on_offer)],
    )
