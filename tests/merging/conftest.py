import pytest

from tunemerge.logic.tree import LogicFile
from tunemerge.merging.source import Incoming, SourceSettings
from tunemerge.util import files


@pytest.fixture
def listed():
    """A file as a scan lists it. Pairing goes by paths and headers, so nothing is on disk."""

    def make(path, header, tree="base", size=1):
        return LogicFile(path, f"{tree}/{path}", files.digest(repr((path, header)).encode()), size, header)

    return make


@pytest.fixture
def incoming(listed):
    """A listed partial, with the settings of its source."""

    def make(path, header, size=1, **settings):
        return Incoming.of(listed(path, header, "night", size), SourceSettings(**settings))

    return make
