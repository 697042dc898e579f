from pathlib import Path
from typing import TYPE_CHECKING

from tunemerge.night.job import job, write_listing
from tunemerge.night.rules.logic import assemble_logic
from tunemerge.night.state import Build

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    build = Build.read(snakemake.input.shares, snakemake.input.summaries)
    base_copy = snakemake.input.base_copy, snakemake.input.base_listing
    write_listing(snakemake.output.listing, assemble_logic(night, build, *base_copy, Path(snakemake.output.logic)))
