"""What every script of the workflow does around its one call."""

import gc
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tunemerge.errors import InputError, describe_os_error
from tunemerge.night.plan import Night, load_night


@contextmanager
def job(snakemake: Any) -> Iterator[Night]:
    """Yields the night's plan, keeps the job's log, and turns a failure of the machine into one line."""
    gc.disable()  # records hold no cycles, and collecting would walk millions of them
    started = time.monotonic()
    try:
        yield load_night(snakemake.params.night)
        Path(snakemake.log[0]).write_text(f"{snakemake.rule}: done in {time.monotonic() - started:.2f} s\n")
    except (InputError, OSError) as error:
        sys.exit(f"error: {describe_os_error(error) if isinstance(error, OSError) else error}")
