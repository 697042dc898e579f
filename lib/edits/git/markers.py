"""Git's own merge of text, and its conflict markers."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tunemerge.edits.conflicts import ThreeVersions
from tunemerge.edits.git.repository import Repository

USUAL_SIZE = 7
# Git takes whatever a failed driver leaves, which at first is our side alone. So the shell adds this before the driver
# starts, and only a driver that finishes takes it away. Clones hold a copy in their config, so it must not change.
UNFINISHED = (
    "\n<<<<<<< not merged\nThe merge driver of tunemerge did not finish, so this file has only our side.\n"
    "=======\nRun tunemerge git-setup again, and then git checkout --merge on this file.\n>>>>>>> not merged\n"
)
_MOST_CONFLICTS = 127  # a higher exit status of merge-file is an error
_HUNK = re.compile(rb"^<{7,} ours\r?\n(.*?)^={7,}\r?\n(.*?)^>{7,} theirs\r?\n", re.MULTILINE | re.DOTALL)


class TextMerge(NamedTuple):
    data: bytes
    is_clean: bool


def merge_text(texts: ThreeVersions[bytes], marker_size: int, *git_options: str) -> TextMerge:
    with TemporaryDirectory() as folder:
        paths = ThreeVersions("ours", "theirs", "base").map(lambda name: Path(folder, name))
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text)
        order = (paths.base, paths.old, paths.edited)
        labels = [word for path in order for word in ("-L", path.name)]
        words = ["merge-file", "--stdout", f"--marker-size={marker_size}", *labels, *map(str, order)]
        done = Repository(Path()).attempt(*git_options, *words)
    if not 0 <= done.returncode <= _MOST_CONFLICTS:  # as for binary content, of which git keeps ours too
        return TextMerge(texts.base, False)
    return TextMerge(done.stdout, done.returncode == 0)


def marked(ours: bytes, theirs: bytes, marker_size: int = USUAL_SIZE) -> bytes:
    """One text, with markers round each place where the two differ."""
    return merge_text(ThreeVersions(ours, theirs, b""), marker_size, "-c", "merge.conflictStyle=merge").data


def marked_as_one(ours: bytes, theirs: bytes, marker_size: int) -> bytes:
    """Two texts that must not be mixed, within one pair of markers."""
    lines = (b"<" * marker_size + b" ours", ours.rstrip(b"\n"), b"=" * marker_size, theirs.rstrip(b"\n"))
    return b"\n".join([*lines, b">" * marker_size + b" theirs\n"])


def sides(data: bytes) -> tuple[bytes, bytes] | None:
    """The two texts that were marked. None for a text without our markers."""
    if b"<<<<<<< ours" not in data:
        return None
    return _HUNK.sub(rb"\1", data), _HUNK.sub(rb"\2", data)
