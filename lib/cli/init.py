"""`tunemerge init`."""

import os
from argparse import Namespace
from pathlib import Path

from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.locations import DEFAULT_CONFIG


def run(args: Namespace) -> None:
    path = args.file or DEFAULT_CONFIG
    if os.path.lexists(path):
        raise InputError(f"{path}: exists already. Edit it, or name another file.")
    files.write_atomically(path, Path(__file__).with_name("starter.yaml").read_bytes())
    option = "" if path == DEFAULT_CONFIG else f" --configfile {path}"
    print(f"Wrote {path}. Set `base` and `partials` in it, then: tunemerge run{option}")
