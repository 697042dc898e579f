"""Brings each of AMD's commits onto its parent with `merge --since`, and undoes it.

    python tests/edits/git/upstream/replay.py REPOSITORY RESULTS.jsonl REVISION...

It appends a line for each commit, and goes on where it stopped. A change that several commits share is tried once.
"""

import io
import json
import os
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from history import History
from meaning import differences

from tunemerge.cli import main


def bring_over(old, new, folder):
    """What became of each file, with what the command said if it refused."""
    base = folder / "base"
    shutil.rmtree(base, ignore_errors=True)
    shutil.copytree(old, base, copy_function=os.link)
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as said:
        if main(["merge", str(base), str(new), str(base), "--since", str(old)]):
            return None, said.getvalue().replace(f"{folder}/", "")
    paths = {path.relative_to(root) for root in (base, new) for path in root.rglob("*.yaml")}
    return {str(path): verdict(base / path, new / path) for path in paths}, ""


def verdict(made, wanted):
    if made.exists() != wanted.exists():
        return "extra" if made.exists() else "missing"
    texts = made.read_bytes(), wanted.read_bytes()
    return "same bytes" if texts[0] == texts[1] else ", ".join(differences(*texts)) or "same meaning"


def replay(history, changes):
    with TemporaryDirectory() as name:
        folder = Path(name)
        sides = folder / "parent", folder / "commit"
        for side, root in enumerate(sides):
            root.mkdir()
            own = {path: blobs[side] for path, blobs in changes.items() if blobs[side]}
            for path, data in zip(own, history.blobs(own.values()), strict=True):
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).write_bytes(data)
        result = {"same bytes": [0, 0], "same meaning": [0, 0], "other": []}
        for direction, (old, new) in enumerate((sides, sides[::-1])):
            verdicts, refusal = bring_over(old, new, folder)
            if verdicts is None:  # the other files are tried without those that it names
                named = [path for path in changes if path in refusal]
                result["other"].append([direction, named, refusal])
                rest = [shutil.copytree(root, f"{root}{direction}", copy_function=os.link) for root in (old, new)]
                for path in (Path(root, path) for root in rest for path in named):
                    path.unlink(missing_ok=True)
                verdicts, refusal = bring_over(*map(Path, rest), folder) if len(named) < len(changes) else ({}, "")
                result["other"] += [[direction, [], refusal]] if refusal else []
            for path, said in (verdicts or {}).items():
                if said in result:
                    result[said][direction] += 1
                else:
                    result["other"].append([direction, [path], said])
        return result


def run(repository, results, *revisions):
    history, seen = History(repository), set()
    with open(results, "a+") as stream:
        stream.seek(0)
        done = {json.loads(line)["commit"] for line in stream}
        for commit, changes in history.commits(*revisions):
            present = {path: blobs for path, blobs in changes.items() if history.present.issuperset(blobs)}
            new = {path: blobs for path, blobs in present.items() if (path, blobs) not in seen}
            seen.update(new.items())
            if commit not in done:
                counts = {"commit": commit, "files": len(changes), "present": len(present), "tried": len(new)}
                print(json.dumps(counts | (replay(history, new) if new else {})), file=stream, flush=True)


if __name__ == "__main__":
    run(*sys.argv[1:])
