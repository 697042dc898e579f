"""`tunemerge git-setup`."""

import os
from argparse import Namespace

from tunemerge.cli.messages import tell
from tunemerge.edits.git.repository import Repository
from tunemerge.edits.git.setup import set_up, undo
from tunemerge.util.errors import InputError
from tunemerge.util.wording import counted, listed

_FILES_NAMED = 3


def run(args: Namespace) -> None:
    if not os.path.exists(args.clone):
        raise InputError(f"{args.clone}: no such folder or file. Check the path.")
    repository = Repository.around(args.clone)
    if args.undo:
        print(f"{repository.top}: {'git treats logic as text again' if undo(repository) else 'nothing was set up'}.")
        return
    result = set_up(repository)
    if own := result.with_own_attributes:
        kept = (
            "keeps the `merge` or `diff` attribute that you gave it. Remove that and run git-setup again to use ours."
        )
        tell("note", [f"{listed(own, _FILES_NAMED)}: {kept}"])
    print(
        f"{repository.top}: git now merges and compares logic by meaning ({counted(result.files, 'tracked file')}, "
        "and new ones). `tunemerge git-setup --undo` ends that."
    )
