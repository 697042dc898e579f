"""`tunemerge verify`."""

import os
from argparse import Namespace
from pathlib import Path

from tunemerge.release.applied import AppliedFolder
from tunemerge.release.manifest import STOPPED, Manifest, faults_of
from tunemerge.release.sharing import Inspection, describe_spread, inspect
from tunemerge.util.errors import InputError
from tunemerge.util.wording import counted


def run(args: Namespace) -> None:
    if applied := AppliedFolder.load(args.release):
        if faults := applied.faults(args.release):
            raise InputError(*faults)
        install = f"{applied.library} has not changed since" if os.path.isdir(applied.library) else "needs no install"
        print(f"{args.release}: is whole, and {install}")
        return
    manifest = Manifest.load(args.release)
    if manifest.verdict == STOPPED:
        raise InputError(f"{args.release}: a gate stopped this night. Give a release, such as results/current.")
    if faults := faults_of(args.release):
        spread = describe_spread(inspect(Path(args.release), Inspection(), input_locations=[]))
        verdict = [f"{args.release}: is not as it was published.", *spread, "Run the night again to rebuild it."]
        raise InputError(*faults, " ".join(verdict))
    print(f"{args.release}: release {manifest.release} is whole ({counted(len(manifest.outputs), 'file')})")
