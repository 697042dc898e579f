from typing import TYPE_CHECKING

from tunemerge.night.job import job
from tunemerge.night.rules.translate import translate_share
from tunemerge.night.state import Build
from tunemerge.util.packing import write

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    build = Build.read(snakemake.input.shares)
    write(snakemake.output.summaries, translate_share(night, build, int(snakemake.wildcards.share)))
