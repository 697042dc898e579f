"""`tunemerge git-driver`, which git runs."""

import shlex
import sys
from argparse import Namespace
from pathlib import Path

from tunemerge.cli.messages import tell
from tunemerge.edits.conflicts import ThreeVersions
from tunemerge.edits.git import driver
from tunemerge.edits.git.markers import UNFINISHED
from tunemerge.edits.git.readable import readable
from tunemerge.edits.git.repository import Repository
from tunemerge.util import files
from tunemerge.util.cache import COMMAND_CACHE_BYTES, Cache
from tunemerge.util.wording import first_few

_SHOWN = 20


def _read(path: str) -> bytes:
    return files.read_bytes(path).removesuffix(UNFINISHED.encode())


def run(args: Namespace) -> int:
    if args.job == "text":
        sys.stdout.buffer.write(readable(files.read_bytes(args.file)))
        return 0
    choices = driver.DriverSettings.of(Repository(Path()))  # git runs a driver at the top of the work tree
    choices = choices._replace(cache=Cache.for_inputs([args.ours]))
    if not files.read_bytes(args.ours).endswith(UNFINISHED.encode()):
        tell("note", ["Run `tunemerge git-setup` again. Until then, a merge that is cut short leaves no markers."])
    readers = ThreeVersions(args.ours, args.theirs, args.ancestor).map(lambda path: lambda: _read(path))
    result = (driver.merge_ancestors if args.ancestors else driver.merge)(readers, args.path, choices, args.marker_size)
    files.write_atomically(args.ours, result.data)
    if choices.cache:
        choices.cache.trim(COMMAND_CACHE_BYTES)
    tell("note", first_few(result.notes, _SHOWN, "{} more notes on that file."))
    label = f"settled for {'theirs' if choices.on_conflict == 'edited' else 'ours'}" if result.is_clean else "conflict"
    tell(label, first_few(result.conflicts, _SHOWN, "{} more in that file."))
    tell("error", result.faults)
    if result.faults:
        tell("hint", [f"{args.path} was merged by lines, so rows may point at the wrong solutions. Check it by hand."])
    elif result.conflicts and not result.is_clean:
        path = shlex.quote(args.path)
        finish = f"git -c tunemerge.onConflict=theirs checkout --merge -- {path} && git add -- {path}"
        hints = ["The base is ours, and the edit is theirs. Edit the markers, or take one side of these conflicts with"]
        tell("hint", [*hints, f"  {finish}"])
    return 0 if result.is_clean else 1
