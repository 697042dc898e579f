from pathlib import Path
from typing import TYPE_CHECKING

from tunemerge.night.job import job, write_listing
from tunemerge.night.rules.logic import copy_files

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    night.output.clear_earlier_nights(night.digest, night.input_places())  # here, since no merge waits for this job
    write_listing(snakemake.output.listing, copy_files(night, night.base, Path(snakemake.output.files)))
