"""Runs `tunemerge diff --strict` on each commit of a clone that changes logic, as if it were a pull request.

    python benchmarks/pull_requests.py CLONE LOGS [--since 2023-01-01] [--sample N] [--only COMMIT...]

CLONE may be bare. LOGS gets what each run printed. A commit with a log is not run again, so a replay can be resumed.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import traceback
from collections import Counter
from importlib import import_module
from pathlib import Path

from tunemerge.cli import main as tunemerge
from tunemerge.util.cache import Cache

_LOGIC = "*/Tensile/Logic/*.yaml"
_TREE = re.compile(r".*/Logic/(?:asm|hip)_\w+(?=/)")  # the folders that a build can be given
_VERDICT = re.compile(r"^(?:Ready|Check before signing off|Stopped)\b.*", re.MULTILINE)
_CONCERN = re.compile(r"[.;] ([A-Za-z ]+): [\d,]+(?=[.;])")
_COST = re.compile(r"^exit (\d+), ([\d.]+) CPU s, (\d+) MiB$", re.MULTILINE)
_LACKS_A_CHANGED_FILE = "not run: the clone lacks a changed file\n"
_LACKS_A_NEIGHBOUR = "judged without a file that the clone lacks"
_SKIPPED = "inputs that were skipped"
_CRASHED = 70


def git(clone: Path, *words: str, given: str = "") -> str:
    return subprocess.run(["git", "-C", clone, *words], input=given, capture_output=True, text=True, check=True).stdout


def replay(clone: Path, commit: str, log: Path, *, even_in_part: bool) -> None:
    changes = git(clone, "diff-tree", "-r", "--no-commit-id", "--no-renames", commit, "--", _LOGIC).splitlines()
    blobs = "".join(f"{blob}\n" for line in changes for blob in line.split()[2:4] if blob.strip("0"))
    if not even_in_part and " missing" in git(clone, "cat-file", "--batch-check", given=blobs):
        log.write_text(_LACKS_A_CHANGED_FILE)
        return
    draft = log.with_suffix(".part")
    draft.write_text(git(clone, "log", "-1", "--format=%h %as %s", commit))
    for tree in sorted({found[0] for line in changes if (found := _TREE.match(line.partition("\t")[2]))}):
        run(["diff", f"{commit}~..{commit}", str(clone / tree), "--strict"], draft)
    draft.rename(log)


def run(words: list[str], log: Path) -> None:
    """Runs the command in a fork of this process, which spares it the imports."""
    with open(log, "a") as stream:
        sys.stdout.flush()
        if not (child := os.fork()):
            os.dup2(stream.fileno(), 1)
            os.dup2(stream.fileno(), 2)
            try:
                os._exit(tunemerge(words))
            except BaseException:
                traceback.print_exc()
                os._exit(_CRASHED)
        _, status, usage = os.wait4(child, 0)
        seconds = usage.ru_utime + usage.ru_stime
        print(
            f"exit {os.waitstatus_to_exitcode(status)}, {seconds:.1f} CPU s, {usage.ru_maxrss >> 10} MiB", file=stream
        )


def outcome(text: str) -> str:
    statuses = {int(status) for status, _, _ in _COST.findall(text)}
    if text == _LACKS_A_CHANGED_FILE:
        return "the clone lacks a changed file"
    if "lacks the object" in text:
        return _LACKS_A_NEIGHBOUR
    if statuses - {0, 1}:
        return "crashes"
    return "changes no tree of a build" if not statuses else "fails" if 1 in statuses else "passes"


def causes(text: str) -> set[str]:
    return {cause.lower() for line in _VERDICT.findall(text) for cause in _CONCERN.findall(line)} or {"no verdict"}


def summarise(texts: list[str]) -> None:
    print(f"{len(texts)} commits")
    for name, count in Counter(map(outcome, texts)).most_common():
        print(f"{count:5} {name}")
    for name in ("fails", _LACKS_A_NEIGHBOUR):
        found = [causes(text) for text in texts if outcome(text) == name]
        if name == _LACKS_A_NEIGHBOUR:
            found = [own - {_SKIPPED} or {"nothing else"} for own in found]
        print(f"{name}: commits with each cause, and with it alone")
        for cause, count in Counter(cause for own in found for cause in own).most_common():
            print(f"{count:5} {found.count({cause}):5} {cause}")
    if costs := sorted((float(seconds), int(size)) for text in texts for _, seconds, size in _COST.findall(text)):
        seconds, sizes = zip(*costs, strict=True)
        print(f"CPU s of a run: median {seconds[len(seconds) // 2]}, most {seconds[-1]}, all {sum(seconds):.0f}")
        print(f"MiB of a run: median {sorted(sizes)[len(sizes) // 2]}, most {max(sizes)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("logs", type=Path)
    parser.add_argument("--since", default="2023-01-01")
    parser.add_argument("--sample", type=int, help="only the first so many commits, in an order that has the seed 0")
    parser.add_argument("--only", nargs="+", help="these commits, even where the clone lacks some of their files")
    args = parser.parse_args()
    wanted = ("--no-merges", "--full-history", "--reverse", f"--since-as-filter={args.since} 00:00 +0000")
    commits = args.only or git(args.clone, "log", "--format=%h", *wanted, "HEAD", "--", _LOGIC).split()
    random.Random(0).shuffle(commits)  # so that a replay that is cut short is a fair sample
    commits = commits[: args.sample]
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.sched_getaffinity = lambda _: {0}  # so that each run is one process, on whichever core is free
    for module in ("cli.diff", "cli.gpu", "config.choice", "formats.calls", "review.judgement"):
        import_module(f"tunemerge.{module}")
    Cache.for_commands()  # hashes the code, once for all forks
    args.logs.mkdir(parents=True, exist_ok=True)
    logs = {commit: args.logs / f"{commit}.log" for commit in commits}
    for commit, log in logs.items():
        if not log.exists():
            replay(args.clone, commit, log, even_in_part=bool(args.only))
    summarise([log.read_text() for log in logs.values()])


if __name__ == "__main__":
    main()
