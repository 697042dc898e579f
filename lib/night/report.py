"""The report stage: join the reviews, apply the gates, and write the reports and the patch."""

import os
import re
import shutil
from collections.abc import Sequence

from msgspec import Struct

from tunemerge.night.compile import Linked
from tunemerge.night.gates import failed_gates
from tunemerge.night.impact import Assessed
from tunemerge.night.plan import Night
from tunemerge.night.review import Reviewed
from tunemerge.night.state import Build, Remarks
from tunemerge.review import Review
from tunemerge.tree import File


class Verdict(Struct):
    faults: list[str] = []
    failed_gates: list[str] = []
    headline: list[str] = []
    changed_files: list[File] = []


def report(
    night: Night, build: Build, reviews: Sequence[Reviewed], assessments: Sequence[Assessed], links: Sequence[Linked]
) -> Verdict:
    remarks = Remarks.joined(
        [build.remarks, *(Remarks(fatal=own.faults) for group in (reviews, assessments, links) for own in group)]
    )
    if faults := remarks.blocking(night):
        return Verdict(faults)
    is_fitted = bool(night.config.compile.fit)
    review = Review(
        changes=sorted((change for each in reviews for change in each.changes), key=lambda change: change.path),
        skipped=sorted({_portable(night, fault) for fault in remarks.bad_input}),
        notes=remarks.notes,
        findings=sorted(
            (finding for each in reviews for finding in each.findings),
            key=lambda each: (each.path, each.code, each.message),
        ),
        impacts=sorted((impact for each in assessments for impact in each.impacts), key=lambda impact: impact.path),
        rebuild_reasons=None
        if is_fitted
        else sorted({reason for each in assessments for reason in each.rebuild_reasons}, key=_renames_first),
        fitted=links[0].fitted if is_fitted else None,
    )
    review.failed_gates = failed_gates(review, night.config.gates)
    from tunemerge.report.write import write_reports

    headline = write_reports(review, night.draft / "reports")
    patches = {path: location for each in reviews for path, location in each.patches.items()}
    with open(night.draft / "changes.patch", "wb") as joined:
        for path in sorted(patches):
            with open(patches[path], "rb") as patch:
                shutil.copyfileobj(patch, joined)
    return Verdict(
        [], review.failed_gates, headline, [item.file for item in build.items if item.file and item.is_changed]
    )


def _renames_first(reason: str) -> tuple[bool, str]:
    return not reason.startswith("Every kernel"), reason


def _portable(night: Night, message: str) -> str:
    """The message with each file under its name in the release, since a release is the same wherever it is made."""
    inputs = [*night.base, *(file for file, _ in night.partials)]
    for file in sorted((file for file in inputs if file.location in message), key=lambda file: -len(file.location)):
        message = message.replace(file.location, file.path)
    message = re.sub(re.escape(str(night.folder / "files")) + r"/\w+/", "", message)
    return message.replace(folder, os.path.basename(folder)) if (folder := night.custom_kernels.folder) else message
