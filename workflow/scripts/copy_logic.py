from typing import TYPE_CHECKING

from tunemerge.night.job import job
from tunemerge.night.plan import write
from tunemerge.night.publish import copy_logic

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    write(snakemake.output.copied, copy_logic(night, night.base))
