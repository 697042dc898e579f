"""`tunemerge verify`."""

from argparse import Namespace

from tunemerge.release.applied import AppliedFolder
from tunemerge.release.manifest import Manifest, faults_of
from tunemerge.util.errors import InputError
from tunemerge.util.wording import counted


def run(args: Namespace) -> None:
    if applied := AppliedFolder.load(args.release):
        if faults := applied.faults(args.release):
            raise InputError(*faults)
        print(f"{args.release}: is whole, and {applied.library} has not changed since")
        return
    manifest = Manifest.load(args.release)
    if faults := faults_of(args.release):
        raise InputError(*faults, f"{args.release}: is not as it was published. Run the night again to rebuild it.")
    print(f"{args.release}: release {manifest.release} is whole ({counted(len(manifest.outputs), 'file')})")
