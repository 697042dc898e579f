"""`tunemerge extract`."""

import os
from argparse import Namespace

from tunemerge.logic.text.read import load
from tunemerge.planning.extract import Benchmark, positions_for, sizes_served, tuning_config
from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.wording import counted


def run(args: Namespace) -> None:
    logic = load(args.logic_file)
    if os.path.isfile(args.output) and (os.path.samefile(args.output, args.logic_file) or _may_be_logic(args.output)):
        raise InputError(f"{args.output}: is a logic file. Name another file for the config.")
    benchmarks = [Benchmark(logic, at, sizes_served(logic, at)) for at in positions_for(logic, args.index)]
    files.write_atomically(args.output, tuning_config(benchmarks, skip_mi=args.skipMI).encode())
    unused = sum(not each.sizes for each in benchmarks)
    sizes = sum(len(each.sizes) for each in benchmarks)
    stand_ins = f"; {unused} have no row and get a stand-in size" if unused else ""
    print(f"{args.output}: {counted(len(benchmarks), 'solution')} on {counted(sizes, 'size')}{stand_ins}")


def _may_be_logic(path: str) -> bool:
    """Whether a file may be logic. A damaged one counts too, since it may be the only copy."""
    return b"SolutionIndex" in files.read_bytes(path)
