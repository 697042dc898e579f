"""`tunemerge extract`."""

import os
from argparse import Namespace

from tunemerge import files
from tunemerge.errors import InputError
from tunemerge.logic.read import load
from tunemerge.tuning.choose import positions_for
from tunemerge.tuning.config import Benchmark, sizes_served, tuning_config
from tunemerge.wording import counted


def run(args: Namespace) -> None:
    logic = load(args.logic_file)
    if os.path.exists(args.output) and os.path.samefile(args.output, args.logic_file):
        raise InputError(f"{args.output}: is the logic file itself. Name another file for the config.")
    benchmarks = [Benchmark(logic, at, sizes_served(logic, at)) for at in positions_for(logic, args.index)]
    files.write_atomically(args.output, tuning_config(benchmarks, skip_mi=args.skipMI).encode())
    unused = sum(not each.sizes for each in benchmarks)
    sizes = sum(len(each.sizes) for each in benchmarks)
    stand_ins = f"; {unused} have no row and get a stand-in size" * bool(unused)
    print(f"{args.output}: {counted(len(benchmarks), 'solution')} on {counted(sizes, 'size')}{stand_ins}")
