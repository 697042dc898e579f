"""Writing the reports of one review into a folder."""

from io import BytesIO
from pathlib import Path

import pandas as pd

from tunemerge.report.frames import LEDGER_COLUMNS, Frames
from tunemerge.report.nights import backlog_table
from tunemerge.report.page import page
from tunemerge.report.summary import headline, summary
from tunemerge.review.records import Review
from tunemerge.review.verdict import Verdict
from tunemerge.util import files
from tunemerge.util.wording import as_cell


def write_reports(review: Review, folder: Path) -> tuple[Verdict, list[str]]:
    """Returns the verdict, and the headline that starts with it."""
    frames = Frames(review)
    ledger = frames.ledger[LEDGER_COLUMNS]
    tables = {"sizes": ledger, "files": frames.files, "positions": frames.positions, "selection": frames.moves}
    if review.nights:
        tables["backlog"] = backlog_table(review.nights)
    for name, frame in tables.items():
        files.write_atomically(folder / f"{name}.csv", _csv(frame))
    files.write_atomically(folder / "summary.md", summary(frames).encode())
    files.write_atomically(folder / "report.html", page(frames).encode())
    return frames.verdict, headline(frames)


def _csv(frame: pd.DataFrame) -> bytes:
    frame = frame.round({name: 4 for name in frame.columns if name.endswith("_percent")})
    for name in frame.columns:
        if frame[name].dtype.kind not in "iufb":
            changed = {
                text: cell for text in frame[name].unique() if isinstance(text, str) and (cell := as_cell(text)) != text
            }
            if changed:
                frame[name] = frame[name].astype(object).replace(changed)
    data = BytesIO()
    frame.to_csv(data, index=False, lineterminator="\n")
    return data.getvalue()
