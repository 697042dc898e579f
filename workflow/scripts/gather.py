from typing import TYPE_CHECKING

from tunemerge.night.gather import gather
from tunemerge.night.job import job
from tunemerge.night.plan import write

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    write(snakemake.output.shares, gather(night))
