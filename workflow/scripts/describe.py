from pathlib import Path
from typing import TYPE_CHECKING

from tunemerge.night.job import job
from tunemerge.night.rules.describe import describe_share
from tunemerge.night.state import Build
from tunemerge.util.packing import write

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    folder = Path(snakemake.output.patches)
    folder.mkdir(exist_ok=True)
    build = Build.read(snakemake.input.shares)
    write(snakemake.output.description, describe_share(night, build, int(snakemake.wildcards.share), folder))
