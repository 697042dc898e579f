"""Writing the reports of one review into a folder."""

from pathlib import Path

import pandas as pd

from tunemerge import files
from tunemerge.report.frames import Frames
from tunemerge.report.page import page
from tunemerge.report.summary import headline, summary
from tunemerge.review import Review

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_reports(review: Review, folder: Path) -> list[str]:
    """Returns the headline."""
    frames = Frames(review)
    tables = {"sizes": frames.ledger, "files": frames.files, "positions": frames.positions, "selection": frames.moves}
    for name, frame in tables.items():
        files.write_atomically(folder / f"{name}.csv", _csv(frame))
    files.write_atomically(folder / "summary.md", summary(frames).encode())
    files.write_atomically(folder / "report.html", page(frames).encode())
    return headline(frames)


def _csv(frame: pd.DataFrame) -> bytes:
    """A spreadsheet would run a cell that starts like a formula, so such text gets an apostrophe."""
    frame = frame.round({name: 4 for name in frame.columns if name.endswith("_percent")})
    for name in frame.columns:
        if frame[name].dtype.kind not in "iufb":
            risky = {
                text: f"'{text}" for text in frame[name].unique() if str(text).lstrip(" ").startswith(_FORMULA_STARTS)
            }
            if risky:
                frame[name] = frame[name].replace(risky)
    return frame.to_csv(index=False, lineterminator="\n").encode()
