from typing import TYPE_CHECKING

from tunemerge.night.job import job
from tunemerge.night.plan import write
from tunemerge.night.review import review_share
from tunemerge.night.state import Build

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    build = Build.read(snakemake.input.shares)
    write(snakemake.output.reviewed, review_share(night, build, int(snakemake.wildcards.share)))
