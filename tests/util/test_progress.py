import io
import subprocess
import sys
import time

import pytest

from tunemerge.util.errors import Faults
from tunemerge.util.parallel import run_each


class Screen(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("stream", "is_drawn"), [(Screen, True), (io.StringIO, False)])
def test_long_work_shows_progress_on_a_terminal_only(monkeypatch, stream, is_drawn):
    monkeypatch.setattr(sys, "stderr", stream())
    assert list(run_each(time.sleep, [0.6], 1 << 30, "sleeping", Faults())) == [(0.6, None)]
    drawn = sys.stderr.getvalue()
    assert ("1/1 files" in drawn and "\n" not in drawn) if is_drawn else drawn == ""


def test_a_short_command_imports_neither_library(example):
    script = (
        "import sys; from tunemerge.cli import main; sys.stderr.isatty = lambda: True;"
        "assert main(['merge', 'base', 'night', 'out']) == 0; assert not {'tqdm', 'tabulate'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=example, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
