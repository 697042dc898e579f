from typing import TYPE_CHECKING

from tunemerge.night.job import job
from tunemerge.night.plan import read, write
from tunemerge.night.state import Share
from tunemerge.night.update import convert_share

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    write(snakemake.output.share, convert_share(night, read(snakemake.input.share, Share)))
