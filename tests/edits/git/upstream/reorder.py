"""Takes two commits that follow each other in a file's history in the other order, which must give the same file.

    python tests/edits/git/upstream/reorder.py REPOSITORY REVISION > RESULTS.jsonl

It prints a line for each such pair of commits, and tries the smallest file that they share.
"""

import json
import sys

from history import History
from meaning import differences

from tunemerge.edits.conflicts import ThreeVersions
from tunemerge.edits.git import driver, markers
from tunemerge.merging.evidence import MergeSettings


def pairs(history, revision):
    following, found = {}, {}
    for commit, changes in history.commits(revision):
        for path, (before, after) in changes.items():
            later, start, end = following.get(path, (None, None, None))
            blobs = before, after, end
            if start == after and all(blobs) and history.present.issuperset(blobs):
                found.setdefault((commit, later), []).append((sum(map(history.sizes.get, blobs)), path, blobs))
            following[path] = commit, before, after
    return {commits: min(files)[1:] for commits, files in found.items()}


def by_lines(texts):
    return markers.merge_text(texts, markers.USUAL_SIZE)


def by_meaning(texts):
    return driver.merge(
        texts.map(lambda text: lambda: text),
        "logic.yaml",
        driver.DriverSettings(MergeSettings(), "stop"),
        markers.USUAL_SIZE,
    )


def reordered(merge, start, middle, end):
    """The parts in which the result is not AMD's. None after a conflict."""
    first = merge(ThreeVersions(base=start, edited=end, old=middle))
    second = merge(ThreeVersions(base=first.data, edited=middle, old=start)) if first.is_clean else first
    return differences(second.data, end) if second.is_clean else None


def run(repository, revision):
    history = History(repository)
    for commits, (path, blobs) in pairs(history, revision).items():
        texts = list(history.blobs(blobs))
        results = {"git": reordered(by_lines, *texts), "driver": reordered(by_meaning, *texts)}
        print(json.dumps({"commits": commits, "path": path, "blobs": blobs} | results), flush=True)


if __name__ == "__main__":
    run(*sys.argv[1:])
