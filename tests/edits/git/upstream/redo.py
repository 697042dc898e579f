"""Does AMD's merges, cherry-picks and reverts of logic again, with git alone and with the driver.

    python tests/edits/git/upstream/redo.py REPOSITORY > RESULTS.jsonl

It prints a line for each file that both sides changed, each in its own way. A cherry-pick is a commit with the
author, time and subject of an earlier one, as after a rebase too, or with the number of its pull request.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from history import LOGIC, SINCE, History, raw_changes
from meaning import differences, stray_rows

FILE = "logic.yaml"


def changes(history, first, second):
    return raw_changes(history.git("diff-tree", "-r", "--no-renames", first, second).decode())


def merges(history):
    """Each with the commits of the ancestor, ours, theirs and AMD's result."""
    for line in history.git("rev-list", SINCE, "--all", "--merges", "--parents").decode().splitlines():
        result, ours, theirs = line.split()[:3]
        if history.git("rev-list", "--count", f"{ours}..{theirs}", "--", LOGIC).strip() != b"0":
            yield "merge", history.git("merge-base", ours, theirs).decode().strip(), ours, theirs, result


def cherry_picks(history):
    copies = defaultdict(list)
    options = (SINCE, "--all", "--no-merges", "--full-history", "--reverse", "--format=%H %ae,%at %s")
    for line in history.git("log", *options, "--", LOGIC).decode().splitlines():
        commit, authorship, subject = line.split(" ", 2)
        for mark in ((authorship, subject), *re.findall(r"\(#\d+\)", subject)):
            copies[mark].append(commit)
    for first, *later in copies.values():
        for result in later:
            if history.git("rev-list", "--count", f"{result}..{first}").strip() != b"0":  # or it is a follow-up
                yield "cherry-pick", f"{first}^", f"{result}^", first, result


def squashes_and_reverts(history):
    heads = set(history.git("for-each-ref", "--format=%(refname)", "refs/pull").decode().split())
    options = (SINCE, "--branches", "--no-merges", "--full-history", "--format=%x01%H %B")
    for record in history.git("log", *options, "--", LOGIC).decode().split("\x01")[1:]:
        result, number = record[:40], re.match(r".*\(#(\d+)\)\n", record)
        if number and (head := f"refs/pull/{number[1]}/head") in heads:
            yield "squash", history.git("merge-base", f"{result}^", head).decode().strip(), f"{result}^", head, result
        undone = re.findall(r"This reverts commit ([0-9a-f]{40})", record)
        if len(undone) == 1 and undone[0] in history.present:
            yield "revert", undone[0], f"{result}^", f"{undone[0]}^", result


def cases(history):
    seen = set()
    for sort, old, *others in (*merges(history), *cherry_picks(history), *squashes_and_reverts(history)):
        ours, theirs, result = (changes(history, old, commit) for commit in others)
        for path in sorted(ours.keys() & theirs.keys()):
            ancestor = ours[path][0]
            blobs = ancestor, ours[path][1], theirs[path][1], result.get(path, (None, ancestor))[1]
            is_logic = "/Logic/" in path and path.endswith(".yaml")
            if is_logic and all(blobs[1:]) and blobs[1] != blobs[2] and blobs not in seen:
                seen.add(blobs)
                yield {"sort": sort, "commit": others[2], "from": others[1], "path": path, "blobs": blobs}


def redo(old, ours, theirs, wanted):
    with TemporaryDirectory() as folder:
        file = Path(folder, FILE)

        def git(*words, check=True):
            command = ["git", "-C", folder, "-c", "user.name=x", "-c", "user.email=x", "-c", "core.compression=0"]
            return subprocess.run([*command, *words], capture_output=True, text=True, check=check)

        def commit(name, text):
            if text is not None:
                file.write_bytes(text)
            git("add", "--all")
            git("commit", "--allow-empty", "--message", name)
            git("tag", name)

        def pick(*options):
            done = git(*options, "cherry-pick", "--no-commit", "theirs", check=False)
            text = file.read_bytes()
            git("reset", "--hard")
            if done.returncode:
                return {"conflict": re.findall(r"^(?:conflict|error): (?!could not apply)(.*)", done.stderr, re.M)}
            return {"differs": differences(text, wanted), "stray rows": stray_rows(text)}

        git("init")
        commit("old", old)
        commit("theirs", theirs)
        git("switch", "--detach", "old")
        commit("ours", ours)
        result = {"git": pick()}
        subprocess.run([sys.executable, "-m", "tunemerge", "git-setup", folder], capture_output=True, check=True)
        result["driver"] = pick()
        if "conflict" in result["driver"]:
            result |= {side: pick("-c", f"tunemerge.onConflict={side}") for side in ("ours", "theirs")}
        return result


def run(repository):
    history = History(repository)
    for case in cases(history):
        if history.present.issuperset(case["blobs"]):
            old, *others = case["blobs"]
            case |= redo(*history.blobs([old]) if old else [None], *history.blobs(others))
        print(json.dumps(case), flush=True)


if __name__ == "__main__":
    run(*sys.argv[1:])
