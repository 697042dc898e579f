"""Snakemake's own command, as `tunemerge run` starts it: with no limit on the rate of jobs on this machine.

Snakemake cannot exit until its rate limiter's span of one second has passed, and has no option to turn it off.
"""

import sys

from snakemake.cli import args_to_api, parse_args
from snakemake.exceptions import print_exception

if __name__ == "__main__":
    try:
        parser, args = parse_args(None)
        limit = args.max_jobs_per_timespan
        is_default_limit = f"{limit.max_jobs}/{limit.timespan:g}s" == parser.get_default("max_jobs_per_timespan")
        if args.executor in (None, "local") and is_default_limit:
            args.max_jobs_per_timespan = None
        sys.exit(0 if args_to_api(args, parser) else 1)
    except Exception as error:
        print_exception(error)
        sys.exit(1)
