"""A command's OUTPUT, which gets all of its files or none."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tunemerge import files
from tunemerge.errors import InputError


@contextmanager
def staged(output: str, *, may_be_file: bool = False) -> Iterator[Path]:
    """Yields a folder to write into. Its files move to `output` if the block ends without an error."""
    is_file = may_be_file and (os.path.isfile(output) or (files.is_yaml(output) and not os.path.isdir(output)))
    if os.path.isfile(output) and not is_file:
        raise InputError(f"{output}: is a file. Give a folder as OUTPUT.")
    folder = Path(output).parent if is_file else Path(output)
    is_new = not folder.exists()
    draft = folder / f".tunemerge-{os.urandom(4).hex()}"
    draft.mkdir(parents=True)
    try:
        yield draft
        written = files.list_files(draft, skip=lambda name: False)
        if is_file and len(written) > 1:
            raise InputError(f"{output}: is one file, and there are {len(written)} to write. Give a folder as OUTPUT.")
        for name, location in written.items():
            _move(Path(location), Path(output) if is_file else folder / name)
        is_new = False
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def _move(source: Path, target: Path) -> None:
    if target.exists():  # it keeps its permissions and any link to it, and its mtime if nothing changed
        data = source.read_bytes()
        if target.stat().st_size != len(data) or target.read_bytes() != data:
            files.write_atomically(target, data)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)


def tell(label: str, messages: Iterable[str]) -> None:
    for message in messages:
        print(f"{label}: {message}", file=sys.stderr)
