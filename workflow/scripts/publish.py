import sys
from typing import TYPE_CHECKING

from tunemerge.night.compile import Linked
from tunemerge.night.job import job
from tunemerge.night.plan import read, write
from tunemerge.night.publish import publish
from tunemerge.night.report import Verdict

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    links = [read(path, Linked) for path in snakemake.input.linked]
    outcome = publish(night, read(snakemake.input.verdict, Verdict), read(snakemake.input.copied, list[str]), links)
    if night.fail_in_job and not outcome.is_published:
        sys.exit("\n".join(outcome.lines))
    write(snakemake.output.outcome, outcome)
