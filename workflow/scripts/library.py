from pathlib import Path
from typing import TYPE_CHECKING

from tunemerge.night.job import job, take_over, write_listing

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    digests: dict[str, str] = {}
    for folder, listing in zip(snakemake.input.files, snakemake.input.listings, strict=True):
        digests |= take_over(folder, listing, Path(snakemake.output.library))
    write_listing(snakemake.output.listing, digests)
