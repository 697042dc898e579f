from typing import TYPE_CHECKING

from tunemerge.night.job import job
from tunemerge.night.plan import read, write
from tunemerge.night.state import Share
from tunemerge.night.update import merge_share

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    share = read(snakemake.input.shares, list[Share])[int(snakemake.wildcards.share)]
    write(snakemake.output.share, merge_share(night, share))
