import shutil
import zlib
from contextlib import contextmanager

import msgspec
import pytest

from helpers import contents, cube, put
from tunemerge.library import file_names, nodes, reader
from tunemerge.runtime.calls import call_for
from tunemerge.runtime.select import Selector


class Installation:
    """A library that is built from old/, and is fitted to new/. Both trees start out the same."""

    def __init__(self, cli, folder):
        self.cli, self.folder = cli, folder
        self.library, self.fitted = folder / "installed", folder / "fitted"

    def install(self, files, *options):
        for name, each in files.items():
            put(each, self.folder / "old" / name)
        shutil.copytree(self.folder / "old", self.folder / "new")
        self.cli("compile", self.folder / "old", self.library, *options)

    def fit(self, files, *options, status=0):
        """Writes files into new/, or removes those that are None. Checks that no kernel or installed record changes."""
        for name, each in files.items():
            if each is None:
                (self.folder / "new" / name).unlink()
            else:
                put(each, self.folder / "new" / name)
        before = contents(self.library)
        printed = self.cli(
            "compile",
            self.folder / "new",
            self.fitted,
            "--fit",
            self.library,
            "--fit-logic",
            self.folder / "old",
            *options,
            status=status,
        )
        assert contents(self.library) == before
        for name in before if not status else ():
            if name in reader.list_library(self.library) and not file_names.is_mapping(name):
                old, new = reader.read_library(self.library / name), reader.read_library(self.fitted / name)
                assert set(new.kernel_names.values()) == set(old.kernel_names.values())
                assert all(new.solution(index) == old.solution(index) for index in old.packed)
        return printed

    def records(self, library, header, sides):
        selector = Selector.open(library, header.architecture)
        choices = selector.select(call_for(header, selector.target(header)), list(map(cube, sides)))
        return [choice.library.solution(choice.index) for choice in choices]

    @contextmanager
    def editing(self, pattern="*Contraction*"):
        """One installed file, decoded, to make it as another release would have written it."""
        (path,) = self.library.rglob(pattern)
        root = msgspec.msgpack.decode(reader.read_packed(path))
        yield root
        data = msgspec.msgpack.encode(root)
        path.write_bytes(zlib.compress(data) if file_names.is_compressed(path) else data)

    def tables(self, pattern="*Contraction*"):
        """Kind -> rows, for one fitted file. A row with a size is its M and its index."""
        (path,) = self.fitted.rglob(pattern)
        return {
            nodes.kind_of(leaf): [(row["key"][0], row["index"]) for row in leaf["table"]]
            if nodes.is_table(leaf)
            else nodes.indices_in(leaf)
            for leaf in nodes.leaves(reader.read_library(path).tree)
        }


@pytest.fixture
def site(cli, tmp_path):
    return Installation(cli, tmp_path)
