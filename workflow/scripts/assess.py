from typing import TYPE_CHECKING

from tunemerge.night.job import job
from tunemerge.night.rules.assess import assess_share
from tunemerge.night.state import Build
from tunemerge.util.packing import write

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    build = Build.read(snakemake.input.shares, snakemake.input.summaries)
    write(snakemake.output.assessment, assess_share(night, build, int(snakemake.wildcards.share)))
