from pathlib import Path
from typing import TYPE_CHECKING

from tunemerge.night.job import job
from tunemerge.night.rules.gather import gather
from tunemerge.util.packing import write

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    night.edited_folder.mkdir(exist_ok=True)
    gathered = gather(night)
    for path, share in zip(snakemake.output.shares, gathered.shares, strict=True):
        write(path, share)
    Path(snakemake.output.memory).write_text(f"{gathered.merge_memory_mb}\n")
