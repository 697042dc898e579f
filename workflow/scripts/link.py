from pathlib import Path
from typing import TYPE_CHECKING

from tunemerge.night.job import job, write_listing
from tunemerge.night.rules.link import link_share
from tunemerge.night.state import Build
from tunemerge.util.packing import write

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    folder = Path(snakemake.output.files)
    folder.mkdir(exist_ok=True)
    build = Build.read(snakemake.input.shares, snakemake.input.summaries)
    linked = link_share(night, build, int(snakemake.wildcards.share), folder)
    write_listing(snakemake.output.listing, linked.digests)
    write(snakemake.output.fitted, linked.fitted)
