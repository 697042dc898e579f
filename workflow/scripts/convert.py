from pathlib import Path
from typing import TYPE_CHECKING

from tunemerge.night.job import job
from tunemerge.night.rules.convert import convert_share
from tunemerge.night.state import Share
from tunemerge.util.packing import read, write

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    folder = Path(snakemake.output.files)
    folder.mkdir(exist_ok=True)
    shares = [read(path, Share) for path in snakemake.input.shares]
    write(snakemake.output.share, convert_share(night, shares, int(snakemake.wildcards.share), folder))
