"""What every script of the workflow does around its one call."""

import gc
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from io import StringIO
from pathlib import Path
from typing import Any

from tunemerge.night.plan import Night
from tunemerge.util import packing
from tunemerge.util.errors import FAILURES, describe_failure


@contextmanager
def job(snakemake: Any, *, speaks_to_user: bool = False) -> Iterator[Night]:
    """Yields the night's plan. What the job prints to stderr goes to its log, and to the terminal too if it fails."""
    gc.disable()  # records hold no cycles, and collecting would walk millions of them
    started, messages, has_failed = time.monotonic(), StringIO(), True
    with redirect_stderr(messages):
        try:
            yield packing.read(snakemake.params.plan, Night)
            has_failed = False
        except FAILURES as error:
            for fault in describe_failure(error):
                say(f"error: {fault}")
        except Exception:
            traceback.print_exc()
    if has_failed:
        messages.write("Nothing was published.\n")
    if has_failed or speaks_to_user:
        print(f"\n{messages.getvalue()}", file=sys.stderr)
    messages.write(f"{snakemake.rule}: ended after {time.monotonic() - started:.2f} s\n")
    with suppress(OSError):  # on a full disk, the terminal has said so
        Path(snakemake.log[0]).write_text(messages.getvalue(), errors="backslashreplace")
    gc.freeze()  # or Python would walk them all as it exits
    if has_failed:
        sys.exit(1)


def say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)
