"""The command. Each subcommand's module is imported only when it runs, so that the others start fast."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from tunemerge.cli.arguments import parser
from tunemerge.util.errors import FAILURES, describe_failure
from tunemerge.util.wording import said_once


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we multiply no matrices, and NumPy's idle threads spin
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["run"] and words[1:] not in (["-h"], ["--help"]):  # its options are Snakemake's
        from tunemerge.cli.run import run_workflow

        return run_workflow(words[1:])
    args = parser().parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the name of a file need not be UTF-8
    gc.disable()  # records hold no cycles, and collecting would walk millions of them
    try:
        status: int | None = import_module(f"tunemerge.cli.{args.command.replace('-', '_')}").run(args)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except FAILURES as error:
        print(*(f"error: {fault}" for fault in said_once(describe_failure(error))), sep="\n", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    finally:
        gc.freeze()  # or turning collection back on would walk them all once
        gc.enable()
    return 1
