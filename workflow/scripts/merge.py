from pathlib import Path
from typing import TYPE_CHECKING

from tunemerge.night.job import job
from tunemerge.night.rules.merge import merge_share
from tunemerge.night.state import Share
from tunemerge.util.packing import read, write

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    folder = Path(snakemake.output.files)
    folder.mkdir(exist_ok=True)
    write(snakemake.output.share, merge_share(night, read(snakemake.input.share, Share), folder, snakemake.threads))
